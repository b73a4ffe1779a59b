//! The components of the whole model, with imports copied in and connections resolved.

use std::rc::Rc;

use blastema_diagnostics::{Location, Problem};
use blastema_model::Expr;
use rustc_hash::{FxHashMap, FxHashSet};

use super::component::{Component, Declaration, Interface};
use super::document::{Connection, Document, Entry, Source};
use super::library::{Library, MAIN};
use super::units::{Conversion, Resolver, Scope, Units};
use super::{Report, problem};

const MAX_IMPORT_DEPTH: usize = 64;

/// What imports may copy, counted roughly in terms of expressions. A few small files that each import the next
/// twice would otherwise fill the memory.
const MAX_IMPORTED_SIZE: usize = 20_000_000;

/// One copy of a component.
pub struct Instance {
    pub name: String,
    pub component: Rc<Component>,
    /// The member that is its first variable. The others follow.
    pub first: usize,
    /// How many components encapsulate it.
    pub depth: usize,
    pub document: usize,
    /// Its index among the components of the document.
    index: usize,
    /// For a component that only came along with an imported one, the names of the imports that brought it.
    carrier: Option<String>,
}

/// One variable of one instance.
pub struct Member {
    instance: usize,
    /// `None` if they are faulty.
    pub units: Option<Units>,
    /// The first of the members that are connected to it, which stands for them all.
    pub set: usize,
}

#[derive(Default)]
pub struct Network {
    pub instances: Vec<Instance>,
    pub members: Vec<Member>,
    /// Members whose definition may have been lost to a fault that has been reported.
    pub doubtful: Vec<usize>,
}

impl Network {
    pub fn build(library: &mut Library, report: &mut Report) -> Result<Self, Problem> {
        for import in 0..library.document(MAIN).imports.len() {
            library.follow(MAIN, import, report);
        }
        let mut builder =
            Builder { library, report, network: Self::default(), links: Vec::new(), underway: Vec::new(), size: 0 };
        builder.copy(MAIN, None)?;
        let Builder { mut network, links, .. } = builder;
        network.make_names_unique();
        network.add_members(library, report);
        network.join(&links, report);
        Ok(network)
    }

    pub fn instance(&self, member: usize) -> &Instance {
        &self.instances[self.members[member].instance]
    }

    pub fn declaration(&self, member: usize) -> &Entry<Declaration> {
        let instance = self.instance(member);
        &instance.component.variables.entries[member - instance.first]
    }

    pub fn title(&self, member: usize) -> String {
        format!("{}.{}", self.instance(member).name, self.declaration(member).name)
    }

    pub fn set(&self, member: usize) -> usize {
        self.members[member].set
    }

    /// From one member's units to another's. Faulty units have been reported, so any answer will do for them.
    pub fn conversion(&self, from: usize, to: usize) -> Result<Conversion, &'static str> {
        match (&self.members[from].units, &self.members[to].units) {
            (Some(from), Some(to)) => from.conversion(to),
            _ => Ok(Conversion::Same),
        }
    }

    /// A member's title and units, for messages.
    pub fn describe(&self, member: usize) -> String {
        format!("`{}` in {}", self.title(member), self.members[member].units.as_ref().map_or("?", Units::name))
    }

    /// The main document chooses its own names. What an import brings along keeps its name unless that clashes.
    fn make_names_unique(&mut self) {
        let mut uses = FxHashMap::<String, usize>::default();
        self.instances.iter().for_each(|instance| *uses.entry(instance.name.clone()).or_default() += 1);
        let mut taken: FxHashSet<String> = uses.keys().cloned().collect();
        for instance in &mut self.instances {
            if let Some(carrier) = instance.carrier.as_ref().filter(|_| uses[&instance.name] > 1) {
                instance.name = format!("{carrier}_{}", instance.name);
                while !taken.insert(instance.name.clone()) {
                    instance.name.push('_');
                }
            }
        }
    }

    fn add_members(&mut self, library: &mut Library, report: &mut Report) {
        let (mut resolver, mut reported) = (Resolver::default(), FxHashSet::default());
        for (index, instance) in self.instances.iter().enumerate() {
            let component = &*instance.component;
            if reported.insert((instance.document, instance.index)) {
                report.append(component.report.clone());
            }
            self.doubtful.extend(component.doubtful.iter().map(|variable| instance.first + variable));
            let scope = Scope { document: instance.document, component: Some((instance.index, component)) };
            for Entry { location, value, .. } in &component.variables.entries {
                let units =
                    value.units.as_ref().and_then(|name| resolver.resolve(library, scope, (name, location), report));
                self.members.push(Member { instance: index, units, set: self.members.len() });
            }
        }
    }

    /// Union-find, in which a member always points to an earlier one or to itself.
    fn join(&mut self, links: &[Link], report: &mut Report) {
        for &Link { members: [a, b], is_closed, ref location } in links {
            if let Err(cause) = self.conversion(a, b) {
                report.error(location, format!("cannot connect {} to {}: {cause}", self.describe(a), self.describe(b)));
            }
            if is_closed {
                let (a, b) = (self.title(a), self.title(b));
                report.warn(
                    location,
                    format!("`{a}` and `{b}` are connected although one has no interface to the other"),
                );
            }
            let [a, b] = [a, b].map(|mut member| {
                while self.set(member) != member {
                    self.members[member].set = self.set(self.set(member));
                    member = self.set(member);
                }
                member
            });
            self.members[a.max(b)].set = a.min(b);
        }
        for member in 0..self.members.len() {
            self.members[member].set = self.set(self.set(member));
        }
    }
}

struct Link {
    members: [usize; 2],
    is_closed: bool,
    location: Location,
}

/// A component of some document, and what its importers say of it.
#[derive(Clone, Copy)]
struct Request<'a> {
    component: usize,
    name: &'a str,
    depth: usize,
    carrier: Option<&'a str>,
}

struct Builder<'a> {
    library: &'a mut Library,
    report: &'a mut Report,
    network: Network,
    links: Vec<Link>,
    /// The document and component of each import being followed.
    underway: Vec<(usize, usize)>,
    size: usize,
}

impl Builder<'_> {
    /// Copies the `top` component with all that it encapsulates, or else the whole document, and the connections
    /// among them. Gives the instance of `top`. An error is a limit that ends the reading.
    fn copy(&mut self, index: usize, top: Option<Request>) -> Result<Option<usize>, Problem> {
        let document = self.library.document(index);
        let entries = &document.components.entries;
        let mut wanted: Vec<(usize, usize)> = match top {
            Some(top) => vec![(top.component, top.depth)],
            None => (0..entries.len()).filter(|&c| document.parents[c].is_none()).map(|c| (c, 0)).collect(),
        };
        let mut next = 0;
        while let Some(&(component, depth)) = wanted.get(next) {
            wanted.extend(document.children[component].iter().map(|&child| (child, depth + 1)));
            next += 1;
        }
        wanted.sort_unstable();

        let carrier = top.map(|top| top.carrier.map_or(top.name.to_owned(), |outer| format!("{outer}_{}", top.name)));
        let mut instances = FxHashMap::default();
        for (component, depth) in wanted {
            let own = Request { component, name: &entries[component].name, depth, carrier: carrier.as_deref() };
            let request = top.filter(|top| top.component == component).unwrap_or(own);
            instances.insert(component, self.instantiate(index, &document, request)?);
        }
        self.size += document.connections.len() / 16;
        for connection in &document.connections {
            if let [Some(&first), Some(&second)] = connection.components.map(|component| instances.get(&component)) {
                self.connect(&document, connection, [first, second]);
            }
        }
        Ok(top.and_then(|top| instances[&top.component]))
    }

    fn instantiate(&mut self, index: usize, document: &Document, request: Request) -> Result<Option<usize>, Problem> {
        let Entry { location, value, .. } = &document.components.entries[request.component];
        if index != MAIN || !self.underway.is_empty() {
            self.size += size(value);
            if self.size > MAX_IMPORTED_SIZE {
                return Err(problem(location, "imports copy components so often that the model is too large"));
            }
        }
        let (import, original) = match value {
            Source::Imported { import, name } => (*import, name),
            Source::Here(component) => {
                let instances = &mut self.network.instances;
                instances.push(Instance {
                    name: request.name.to_owned(),
                    component: component.clone(),
                    first: instances.last().map_or(0, |last| last.first + last.component.variables.entries.len()),
                    depth: request.depth,
                    document: index,
                    index: request.component,
                    carrier: request.carrier.map(str::to_owned),
                });
                return Ok(Some(instances.len() - 1));
            }
        };
        if self.underway.contains(&(index, request.component)) {
            return Err(problem(location, format!("import cycle: importing `{original}` leads back to this import")));
        }
        if self.underway.len() == MAX_IMPORT_DEPTH {
            return Err(problem(location, format!("imports are nested more than {MAX_IMPORT_DEPTH} deep")));
        }
        let Some(source) = self.library.follow(index, import, self.report) else { return Ok(None) };
        let missing = || format!("`{}` has no component", document.imports[import].href);
        let found = self.library.document(source).components.find(original, missing);
        let Some(component) = self.report.errors.note(found.map_err(|problem| problem.at(location.clone()))) else {
            return Ok(None);
        };
        self.underway.push((index, request.component));
        let instance = self.copy(source, Some(Request { component, ..request }));
        self.underway.pop();
        instance
    }

    /// An instance is `None` if its import failed.
    fn connect(&mut self, document: &Document, connection: &Connection, instances: [Option<usize>; 2]) {
        let [first, second] = connection.components;
        let names = connection.components.map(|component| &document.components.entries[component].name);
        let is_parent = [document.parents[second] == Some(first), document.parents[first] == Some(second)];
        let is_hidden = is_parent == [false; 2] && document.parents[first] != document.parents[second];
        if is_hidden {
            let [a, b] = names;
            let message = format!("`{a}` and `{b}` are connected although encapsulation hides one from the other");
            self.report.warn(&connection.location, message);
        }
        self.size += connection.variables.len();
        for (variables, location) in &connection.variables {
            let ends = [0, 1].map(|end| {
                let instance = &self.network.instances[instances[end]?];
                let declared = &instance.component.variables;
                let found = declared.find(&variables[end], || format!("component `{}` has no variable", names[end]));
                let index = self.report.errors.note(found.map_err(|problem| problem.at(location.clone())))?;
                let Declaration { public, private, .. } = declared.entries[index].value;
                Some((instance.first + index, if is_parent[end] { private } else { public }))
            });
            if let [Some((a, from)), Some((b, to))] = ends {
                // Directions are not checked, since generated models routinely relay one input to another.
                let is_closed = !is_hidden && [from, to].contains(&Interface::Closed);
                self.links.push(Link { members: [a, b], is_closed, location: location.clone() });
            } else {
                self.network.doubtful.extend(ends.into_iter().flatten().map(|(member, _)| member));
            }
        }
    }
}

/// The share of [`MAX_IMPORTED_SIZE`] that one copy takes.
fn size(source: &Source<Rc<Component>>) -> usize {
    let Source::Here(component) = source else { return 100 };
    let resets = component.resets.iter().flat_map(|reset| reset.test.iter().chain([&reset.value]));
    let expressions = component.equations.iter().flat_map(|equation| &equation.sides).chain(resets);
    100 + 20 * component.variables.entries.len() + expressions.map(Expr::terms).sum::<usize>()
}
