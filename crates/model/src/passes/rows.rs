//! Adds per-instance data to a class, storing only what differs between its instances.

use rustc_hash::FxHashMap;

use crate::{Class, ClassId, ColumnId, Expr, Feed, Link, LinkId, Operator, Probe, Reduction, Variable, VariableId};

/// Collects a link's sources, one reading instance after another. Feeds keep the order of their first source.
#[derive(Debug)]
pub struct LinkBuilder {
    link: Link,
    feed_of: FxHashMap<(ClassId, VariableId), usize>,
}

impl LinkBuilder {
    pub fn new(reduction: Reduction) -> Self {
        Self { link: Link { reduction, feeds: Vec::new() }, feed_of: FxHashMap::default() }
    }

    /// `reader` may not be below that of the call before.
    pub fn push(&mut self, reader: usize, source: Probe) {
        let Probe { class, variable, instance } = source;
        let feeds = &mut self.link.feeds;
        let index = *self.feed_of.entry((class, variable)).or_insert_with(|| {
            feeds.push(Feed { class, variable, starts: Vec::new(), sources: Vec::new() });
            feeds.len() - 1
        });
        let feed = &mut feeds[index];
        feed.starts.resize(reader + 1, feed.sources.len() as u32);
        feed.sources.push(instance as u32);
    }
}

impl Feed {
    /// The number of sources of each instance, if all have as many.
    pub(crate) fn width(&self) -> Option<usize> {
        let width = self.starts[1];
        self.starts.windows(2).all(|pair| pair[1] - pair[0] == width).then_some(width as usize)
    }

    /// The variable once for each source, if every instance reads only itself, and equally often.
    fn within_instance(&self, own: ClassId) -> Option<Vec<Expr>> {
        let width = self.width().filter(|_| self.class == own)?;
        let identity = self.sources.iter().enumerate().all(|(index, &source)| source as usize == index / width);
        identity.then(|| vec![self.variable.into(); width])
    }
}

impl Reduction {
    /// The reduction of one or more operands, as an ordinary expression.
    pub fn written_out(self, mut operands: Vec<Expr>) -> Expr {
        let count = operands.len() as f64;
        match self {
            Self::Count => count.into(),
            _ if operands.len() == 1 => operands.remove(0),
            Self::Sum => Operator::Add.of(operands),
            Self::Min => Operator::Min.of(operands),
            Self::Max => Operator::Max.of(operands),
            Self::Mean => Operator::Add.of(operands) / count,
        }
    }
}

impl Class {
    /// An expression with one given value in each instance: a number if they all agree, else a new column.
    pub fn add_column(&mut self, values: Vec<f64>) -> Expr {
        if values.iter().all(|value| value.to_bits() == values[0].to_bits()) {
            return values[0].into();
        }
        self.columns.push(values);
        Expr::Column(ColumnId(self.columns.len() as u32 - 1))
    }

    /// An expression for a reduction in this class, whose id is `own`: written out over its variables if every
    /// instance reads only itself, else a new link.
    pub fn add_link(&mut self, own: ClassId, builder: LinkBuilder) -> Expr {
        let mut link = builder.link;
        for feed in &mut link.feeds {
            feed.starts.resize(self.instances as usize + 1, feed.sources.len() as u32);
        }
        if let Some(operands) = link.feeds.iter().map(|feed| feed.within_instance(own)).collect::<Option<Vec<_>>>() {
            return link.reduction.written_out(operands.concat());
        }
        self.links.push(link);
        Expr::Link(LinkId(self.links.len() as u32 - 1))
    }
}

impl Variable {
    /// Follows a move of all the variables that this one mentions `offset` places up in their class.
    pub fn shift(&mut self, offset: u32) {
        self.only_in.iter_mut().for_each(|condition| condition.0 += offset);
        for expression in self.expressions_mut() {
            expression.edit(&mut |expr| {
                if let Expr::Variable(variable) | Expr::Rate(variable) | Expr::Delay { variable, .. } = expr {
                    variable.0 += offset;
                }
            });
        }
    }

    /// The number of nodes in its expressions: a measure of the code that it takes.
    pub fn weight(&self) -> usize {
        self.expressions().map(Expr::terms).sum()
    }
}
