//! Gathers and reduces a link's sources, always in the link's own order.

use blastema_device::Place;
use blastema_kernel::{Term, Type};
use blastema_model::{ClassId, Feed, LinkId, Reduction};

use super::writer::{Site, Writer};
use crate::equations::graph::Column;
use crate::layout::{Field, Layout, Region};
use crate::share::Hop;

/// Up to this many sources for an instance, straight code is faster than a loop.
const MOST_UNROLLED: usize = 4;

/// A feed's sources in device memory.
#[derive(Clone)]
pub enum SourceTable {
    /// Each instance's first, second, … source, and whether all instances have one; −1 stands for none.
    Columns(Vec<(Place, bool)>),
    Lists {
        starts: Place,
        sources: Place,
    },
}

impl SourceTable {
    /// Its shape follows from the whole feed, so that all ranks have the same kernels.
    fn new(layout: &mut Layout, class: ClassId, feed: &Feed) -> Self {
        let lengths = || feed.starts.windows(2).map(|ends| (ends[1] - ends[0]) as usize);
        let (shortest, longest) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
        let (readers, read) = (layout.slots(class), layout.slots(feed.class));
        let lists = || (0..readers.count).map(|slot| feed.sources_of(readers.id(slot) as usize));
        // A source has no slot only if nothing on this rank loads from it for that reader.
        let slot = |source: &u32| read.slot((*source).into()).unwrap_or(0) as i32;
        if longest > MOST_UNROLLED {
            let (mut starts, mut sources) = (vec![0], Vec::new());
            for list in lists() {
                sources.extend(list.iter().map(slot));
                starts.push(sources.len() as i32);
            }
            let starts = layout.append(class, Region::Indices, &starts);
            return Self::Lists { starts, sources: layout.append(class, Region::Indices, &sources) };
        }
        let column =
            |position: usize| -> Vec<i32> { lists().map(|list| list.get(position).map_or(-1, slot)).collect() };
        let columns: Vec<_> = (0..longest).map(column).collect();
        let place =
            |(position, sources): (_, Vec<_>)| (layout.append(class, Region::Indices, &sources), position < shortest);
        Self::Columns(columns.into_iter().enumerate().map(place).collect())
    }
}

impl<'b> Writer<'_, 'b> {
    pub fn link(&mut self, site: &Site<'b>, id: LinkId) -> Term<'b> {
        let reduction = self.generator.equations.model.class(site.class).links[id.index()].reduction;
        match reduction {
            Reduction::Mean => self.reduce(site, id, Reduction::Sum) / self.reduce(site, id, Reduction::Count),
            _ => self.reduce(site, id, reduction),
        }
    }

    fn reduce(&mut self, site: &Site<'b>, id: LinkId, reduction: Reduction) -> Term<'b> {
        let (b, link) = (self.b, &self.generator.equations.model.class(site.class).links[id.index()]);
        let identity = b.constant(match reduction {
            Reduction::Min => f64::INFINITY,
            Reduction::Max => f64::NEG_INFINITY,
            Reduction::Sum | Reduction::Mean | Reduction::Count => -0.0,
        });
        let include = |w: &mut Self, total: Term<'b>, position: usize, source: Term<'b>| match reduction {
            Reduction::Count => total + 1.0,
            _ if total.value == identity.value => w.source(site, id, position, source),
            Reduction::Min => total.min(w.source(site, id, position, source)),
            Reduction::Max => total.max(w.source(site, id, position, source)),
            Reduction::Sum | Reduction::Mean => total + w.source(site, id, position, source),
        };
        let mut total = identity;
        for (position, feed) in link.feeds.iter().enumerate() {
            let generator = &mut *self.generator;
            let table = generator.tables.entry((site.class, id, position));
            match table.or_insert_with(|| SourceTable::new(&mut generator.layout, site.class, feed)).clone() {
                SourceTable::Columns(columns) => {
                    for (column, complete) in columns {
                        let source = self.load_from(column, site.index).convert(Type::I64);
                        total = if complete {
                            include(self, total, position, source)
                        } else {
                            source.ge(0).select(include(self, total, position, source.max(0)), total)
                        };
                    }
                }
                SourceTable::Lists { starts, sources } => {
                    let [from, to] =
                        [site.index, site.index + 1].map(|at| self.load_from(starts, at).convert(Type::I64));
                    let running = b.local_from(total);
                    b.count(from, to, |entry| {
                        let source = self.load_from(sources, entry).convert(Type::I64);
                        b.set(running, include(self, b.get(running), position, source));
                    });
                    total = b.get(running);
                }
            }
        }
        total
    }

    fn source(&mut self, reader: &Site<'b>, link: LinkId, position: usize, index: Term<'b>) -> Term<'b> {
        let feed = &self.generator.equations.model.class(reader.class).links[link.index()].feeds[position];
        // A constant index lets back ends compute the only instance of a class once for many readers.
        let alone = self.generator.equations.model.class(feed.class).instances == 1;
        let index = if alone { self.b.constant(0_i64) } else { index };
        let mut site = self.site_beyond(reader, Hop::Feed(link, position), feed.class, index);
        if self.generator.scheduler.is_recomputed(self.now.view, feed) {
            self.variable(&mut site, feed.variable)
        } else {
            self.load(&site, Field::Column(Column::Published(feed.variable)))
        }
    }
}
