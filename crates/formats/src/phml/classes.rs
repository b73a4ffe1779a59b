//! Puts the modules' variables into classes, links those and names what is in them.
//!
//! A template becomes one class, and so does each set of like modules outside templates. Most of those sets have a
//! single module, and the model's passes then merge them all.

use blastema_diagnostics::Problem;
use blastema_model::passes::LinkBuilder;
use blastema_model::{
    Class, ClassId, Expr, Member, NameGroup, Names, Operator, Placement, Probe, Quantity, Reduction, Role, Variable,
    VariableId,
};

use super::arrays::Size;
use super::quantities::{Contents, Declared, Reader};
use super::structure::{Structure, Template};
use super::wiring::{End, Walk, Wiring};
use super::{Node, Report, overrides, shapes, titles};
use crate::xml;

/// Edges between whole templates multiply, so a small file can ask for more sources than memory holds.
const MOST_SOURCES: usize = 1 << 28;

/// Where a module's variables are.
#[derive(Clone, Copy)]
struct Place {
    class: ClassId,
    offset: u32,
    /// For a module outside templates.
    instance: u32,
}

struct Builder<'a> {
    root: Node<'a>,
    structure: &'a Structure<'a>,
    contents: &'a [Contents<'a>],
    wiring: Wiring<'a>,
    titles: Vec<String>,
    places: Vec<Place>,
    classes: Vec<Class>,
    sources: usize,
}

pub fn build(report: &mut Report, root: Node, structure: &Structure, contents: &[Contents]) -> (Vec<Class>, Names) {
    let has_variables = |&module: &usize| !contents[module].variables.is_empty();
    let filled: Vec<usize> = (0..contents.len()).filter(has_variables).collect();
    let mut builder = Builder {
        root,
        structure,
        contents,
        wiring: Wiring::read(report, root, structure),
        titles: vec![String::new(); contents.len()],
        places: vec![Place { class: ClassId(0), offset: 0, instance: 0 }; contents.len()],
        classes: Vec::new(),
        sources: 0,
    };
    for (&module, title) in filled.iter().zip(titles::of_modules(structure, &filled)) {
        builder.titles[module] = title;
    }
    let outside = filled.iter().copied().filter(|&module| structure.modules[module].template.is_none());
    let groups = shapes::group(outside.clone(), contents);
    let templates = structure.templates.iter().filter(|template| template.modules.iter().any(has_variables));
    groups.iter().for_each(|group| builder.add_group(group));
    templates.clone().for_each(|template| builder.add_template(template));

    for group in &groups {
        for index in 0..contents[group[0]].readers.len() {
            builder.connect(report, group.iter().map(|&module| (module, None, &contents[module].readers[index])));
        }
    }
    for template in templates.clone() {
        for &module in &template.modules {
            for reader in &contents[module].readers {
                builder.connect(report, template.instances.iter().map(|&instance| (module, Some(instance), reader)));
            }
        }
    }
    for ((module, variable), values) in overrides::read(report, structure, contents) {
        let Probe { class, variable, .. } = builder.probe(module, None, variable);
        overrides::apply(&mut builder.classes[class.index()], variable, &values);
    }

    let only = |module: usize| vec![Member { instance: builder.places[module].instance, ..Member::default() }];
    let mut groups: Vec<_> = outside.map(|module| builder.name_group(&[module], only(module))).collect();
    groups.extend(templates.map(|template| builder.name_group(&template.modules, members(structure, template))));
    (builder.classes, Names { groups })
}

fn members(structure: &Structure, template: &Template) -> Vec<Member> {
    let member = |(title, &instance): (String, &u32)| {
        let instance = &structure.instances[instance as usize];
        Member { title, key: Some(instance.id.to_owned()), placement: 0, instance: instance.ordinal }
    };
    titles::of_instances(structure, template).into_iter().zip(&template.instances).map(member).collect()
}

/// Adds the variables of one module to a class.
fn append(class: &mut Class, module: &str, variables: Vec<Variable>) {
    let offset = class.variables.len() as u32;
    for mut variable in variables {
        variable.shift(offset);
        variable.name = format!("{module}.{}", variable.name);
        class.add(variable);
    }
}

/// Gives each instance of a template its own random streams, which stay its own when instances are regrouped.
fn separate_streams(class: &mut Class) {
    if !class.expressions().any(|expression| expression.applies(|operator| matches!(operator, Operator::Random(_)))) {
        return;
    }
    let ordinal = class.add_column((0..class.instances).map(|instance| instance as f64).collect());
    for expression in class.expressions_mut() {
        expression.edit(&mut |expr| {
            if let Expr::Apply(Operator::Random(_), operands) = expr {
                operands[0] = operands[0].clone() + ordinal.clone();
            }
        });
    }
}

impl Builder<'_> {
    fn add_group(&mut self, group: &[usize]) {
        let id = ClassId(self.classes.len() as u32);
        let name = match group {
            &[only] => self.titles[only].clone(),
            _ => titles::of_copies(&self.structure.modules[group[0]].name),
        };
        let mut class = Class { name: name.clone(), instances: group.len() as u64, ..Class::default() };
        for (instance, &module) in (0..).zip(group) {
            self.places[module] = Place { class: id, offset: 0, instance };
        }
        let variables = shapes::shared_variables(&mut class, group, self.contents);
        append(&mut class, &name, variables);
        self.classes.push(class);
    }

    fn add_template(&mut self, template: &Template) {
        let id = ClassId(self.classes.len() as u32);
        let name = self.structure.modules[template.root].name.to_string();
        let mut class = Class { name, instances: template.instances.len() as u64, ..Class::default() };
        for &module in &template.modules {
            self.places[module] = Place { class: id, offset: class.variables.len() as u32, instance: 0 };
            append(&mut class, &self.titles[module], self.contents[module].variables.clone());
        }
        separate_streams(&mut class);
        self.classes.push(class);
    }

    fn probe(&self, module: usize, instance: Option<u32>, variable: VariableId) -> Probe {
        let place = self.places[module];
        let instance = instance.map_or(place.instance, |index| self.structure.instances[index as usize].ordinal);
        Probe { class: place.class, variable: VariableId(place.offset + variable.0), instance: instance.into() }
    }

    /// Gives a value to a variable that reads a port. `rows` has its module and instance for each instance of its
    /// class.
    fn connect<'r>(&mut self, report: &mut Report, rows: impl Iterator<Item = (usize, Option<u32>, &'r Reader<'r>)>) {
        let mut rows = rows.peekable();
        let Some(&(module, _, first)) = rows.peek() else { return };
        let target = self.probe(module, None, first.variable);
        let mut link = LinkBuilder::new(first.reduction);
        let (mut walk, mut sources, mut counts) = (Walk::default(), Vec::new(), Vec::new());
        let (mut failure, mut failures) = (None, 0);
        for (row, (module, instance, reader)) in rows.enumerate() {
            if self.sources > MOST_SOURCES {
                return;
            }
            self.wiring.walk(End { module: module as u32, instance, port: reader.port }, &mut walk);
            let is_same_in_all = instance.is_some() && !walk.met_entrance;
            if let Err(fault) = self.sources_of(module, reader, &walk, &mut sources) {
                failures += 1;
                failure = failure.or_else(|| Some((fault?, module, instance.filter(|_| !is_same_in_all), reader)));
                if is_same_in_all {
                    break;
                }
            } else if is_same_in_all && row == 0 {
                let operands = sources.iter().map(|source| source.variable.into()).collect();
                return self.set_value(target, first.reduction.written_out(operands));
            } else if first.reduction == Reduction::Count {
                counts.push(sources.len() as f64);
            } else {
                sources.iter().for_each(|&source| link.push(row, source));
            }
            self.sources += sources.len();
            if self.sources > MOST_SOURCES {
                return report.error(reader.node, format!("the model's inputs have over {MOST_SOURCES} sources"));
            }
        }
        if let Some((fault, module, instance, reader)) = failure {
            let problem = self.describe(report, &fault, module, instance, reader);
            let others = format!("{} more copies of this input are faulty", failures - 1);
            report.add(reader.node, if failures > 1 { problem.help(others) } else { problem });
        } else if failures == 0 {
            let class = &mut self.classes[target.class.index()];
            let value = if counts.is_empty() { class.add_link(target.class, link) } else { class.add_column(counts) };
            self.set_value(target, value);
        }
    }

    fn set_value(&mut self, target: Probe, value: Expr) {
        self.classes[target.class.index()].variables[target.variable.index()].value = value;
    }

    /// The variables that a walk has found. The error is `None` where its cause has been reported already.
    fn sources_of(
        &self,
        own: usize,
        reader: &Reader,
        walk: &Walk,
        sources: &mut Vec<Probe>,
    ) -> Result<(), Option<Fault>> {
        sources.clear();
        if let Some(node) = walk.unknown_tail {
            return Err(Some(Fault::UnknownModule(node)));
        }
        let is_static = self.contents[own].variables[reader.variable.index()].role == Role::Constant;
        for &end in &walk.ends {
            let module = end.module as usize;
            let published = self.structure.modules[module].ports.get(&end.port).and_then(|port| port.publishes);
            match published.and_then(|id| self.contents[module].by_id.get(&id)) {
                Some(&Declared::Variable(block)) => {
                    if !block.size.fits(reader.whole.size) {
                        // The first element speaks for all.
                        return Err(
                            (reader.variable == reader.whole.first).then_some(Fault::OtherSize(end, block.size))
                        );
                    }
                    let variable = VariableId(block.first.0 + (reader.variable.0 - reader.whole.first.0));
                    if is_static && self.contents[module].variables[variable.index()].role != Role::Constant {
                        return Err(Some(Fault::Changing(module, variable)));
                    }
                    sources.push(self.probe(module, end.instance, variable));
                }
                Some(Declared::Refused) => return Err(None),
                Some(&Declared::Unusable(reason)) => return Err(Some(Fault::Unusable(end, reason))),
                None if (module, end.port) == (own, reader.port) && walk.ends.len() == 1 => break,
                None => return Err(Some(Fault::DeadEnd(end))),
            }
        }
        match (walk.met_fault, sources.is_empty()) {
            (true, _) => Err(None),
            (false, true) => Err(Some(Fault::Unconnected)),
            (false, false) => Ok(()),
        }
    }

    fn describe(
        &self,
        report: &Report,
        fault: &Fault,
        module: usize,
        instance: Option<u32>,
        reader: &Reader,
    ) -> Problem {
        let name = |module: usize, variable: VariableId| {
            format!("`{}.{}`", self.titles[module], self.contents[module].variables[variable.index()].name)
        };
        let line = |node| report.file.location(node).line;
        let within = |instance: Option<u32>| {
            let instance = instance.map(|index| &self.structure.instances[index as usize]);
            instance.map_or(String::new(), |it| format!(" in the instance `{}` (line {})", it.id, line(it.node)))
        };
        let port = |end: End| {
            let module = &self.structure.modules[end.module as usize];
            let node = module.ports.get(&end.port).map_or(module.node, |port| port.node);
            let instance = within(end.instance.filter(|&other| instance.is_some_and(|own| own != other)));
            format!("port {} of `{}` (line {}){instance}", end.port, module.name, line(node))
        };
        let cause = match *fault {
            Fault::Unconnected => format!("reads port {}, but nothing feeds that port", reader.port),
            Fault::DeadEnd(end) => {
                format!("is fed from {}, which has no incoming edge and publishes nothing", port(end))
            }
            Fault::Unusable(end, reason) => format!("is fed from {}, whose quantity {reason}", port(end)),
            Fault::OtherSize(end, size) => format!("is part of {}, but {} gives {size}", reader.whole.size, port(end)),
            Fault::Changing(module, variable) => {
                format!("is a static parameter, but is fed by {}, which changes", name(module, variable))
            }
            Fault::UnknownModule(tail) => {
                let tail = self.root.document().get_node(tail).unwrap_or(self.root);
                let id = xml::attribute(tail, "module-id").unwrap_or_default();
                format!("is fed from `{id}` (line {}), but no module or instance has that id", line(tail))
            }
        };
        Problem::new(format!("{}{} {cause}", name(module, reader.variable), within(instance)))
    }

    /// `modules` are all in one class.
    fn name_group(&self, modules: &[usize], members: Vec<Member>) -> NameGroup {
        let mut placement = Placement { class: self.places[modules[0]].class, variables: Vec::new() };
        let mut quantities = Vec::new();
        for &module in modules {
            let Contents { variables, hidden, .. } = &self.contents[module];
            let named = (0..).zip(variables).filter(|(id, _)| !hidden.contains(&VariableId(*id)));
            for (id, Variable { name, unit, .. }) in named {
                placement.variables.push(VariableId(self.places[module].offset + id));
                quantities.push(Quantity {
                    title: format!("{}.{name}", self.titles[module]),
                    key: Some(format!("{}:{name}", self.structure.modules[module].id)),
                    unit: unit.clone(),
                    alias: false,
                });
            }
        }
        NameGroup { quantities, members, placements: vec![placement] }
    }
}

/// Why a port cannot be read.
enum Fault {
    Unconnected,
    DeadEnd(End),
    Unusable(End, &'static str),
    OtherSize(End, Size),
    Changing(usize, VariableId),
    UnknownModule(roxmltree::NodeId),
}
