//! Modules, their ports and capsules, templates and instances: everything but the equations and the edges.

use std::borrow::Cow;

use blastema_diagnostics::Problem;
use rustc_hash::FxHashMap;

use super::{Node, Report, find, items};
use crate::xml;

pub struct Module<'a> {
    pub node: Node<'a>,
    pub id: &'a str,
    pub name: Cow<'a, str>,
    pub parent: Option<usize>,
    /// The template whose subtree holds it.
    pub template: Option<usize>,
    pub ports: FxHashMap<i32, Port<'a>>,
    functional: bool,
    marked_as_template: bool,
}

pub struct Port<'a> {
    pub node: Node<'a>,
    /// The id of the quantity that an out-port publishes.
    pub publishes: Option<i32>,
}

pub struct Template {
    pub root: usize,
    /// The subtree, in the order of the file.
    pub modules: Vec<usize>,
    pub instances: Vec<u32>,
}

pub struct Instance<'a> {
    pub node: Node<'a>,
    pub id: &'a str,
    pub template: u32,
    /// Its place among the instances of its template.
    pub ordinal: u32,
}

/// What a `module-id` stands for.
#[derive(Clone, Copy)]
pub enum Named {
    Module(u32),
    /// With the root module of its template.
    Instance {
        index: u32,
        root: u32,
    },
    /// An instance that has been reported as faulty.
    Broken,
}

#[derive(Default)]
pub struct Structure<'a> {
    pub modules: Vec<Module<'a>>,
    pub templates: Vec<Template>,
    pub instances: Vec<Instance<'a>>,
    pub ids: FxHashMap<&'a str, Named>,
}

impl<'a> Structure<'a> {
    pub fn read(report: &mut Report, root: Node<'a>) -> Self {
        let mut structure = Self::default();
        for node in items(root, "module-set", "module") {
            if let Some(id) = structure.declare(report, node, Named::Module(structure.modules.len() as u32)) {
                structure.modules.push(Module::read(report, node, id));
            }
        }
        structure.read_capsules(report);
        let template_ids = structure.read_templates(report, root);
        structure.read_instances(report, root, &template_ids);
        structure
    }

    pub fn is_simulated(&self, module: &Module) -> bool {
        let instantiated = |template: usize| !self.templates[template].instances.is_empty();
        module.functional && module.template.map_or(!module.marked_as_template, instantiated)
    }

    /// The module that an attribute names.
    pub fn module(&self, report: &mut Report, node: Node, attribute: &str) -> Option<usize> {
        let id = report.required(node, attribute)?;
        let Some(&Named::Module(module)) = self.ids.get(id) else {
            report.error(node, format!("`<{}>` names the module `{id}`, which does not exist", xml::tag(node)));
            return None;
        };
        Some(module as usize)
    }

    fn declare(&mut self, report: &mut Report, node: Node<'a>, named: Named) -> Option<&'a str> {
        let id = report.required(node, "module-id")?;
        if let Some(first) = self.ids.insert(id, named) {
            self.ids.insert(id, first);
            report.error(node, format!("the module id `{id}` is used twice"));
            return None;
        }
        Some(id)
    }

    fn read_capsules(&mut self, report: &mut Report) {
        for index in 0..self.modules.len() {
            let capsule = find(self.modules[index].node, &["property", "capsulation", "capsulated-by"]);
            let capsule = capsule.filter(|&node| xml::attribute(node, "module-id").is_some());
            self.modules[index].parent = capsule.and_then(|node| self.module(report, node, "module-id"));
        }
        // Cut every cycle, so that walks towards the top end.
        let mut reached_from = vec![None; self.modules.len()];
        for start in 0..self.modules.len() {
            let mut at = start;
            while reached_from[at].is_none() {
                reached_from[at] = Some(start);
                let module = &mut self.modules[at];
                let Some(parent) = module.parent else { break };
                if reached_from[parent] == Some(start) {
                    report.error(module.node, format!("the module `{}` is encapsulated in itself", module.name));
                    module.parent = None;
                }
                at = parent;
            }
        }
    }

    /// Returns the templates by their ids, with `None` for a faulty one.
    fn read_templates(&mut self, report: &mut Report, root: Node<'a>) -> FxHashMap<&'a str, Option<usize>> {
        let mut ids = FxHashMap::default();
        for node in items(root, "template-set", "template") {
            let Some(id) = report.required(node, "template-id") else { continue };
            let template = self.module(report, node, "ref-module-id").map(|root| {
                *self.modules[root].template.get_or_insert_with(|| {
                    self.templates.push(Template { root, modules: vec![root], instances: Vec::new() });
                    self.templates.len() - 1
                })
            });
            if ids.insert(id, template).is_some() {
                report.error(node, format!("the template id `{id}` is used twice"));
            }
        }
        let mut children = vec![Vec::new(); self.modules.len()];
        for (index, module) in self.modules.iter().enumerate() {
            module.parent.into_iter().for_each(|parent| children[parent].push(index));
        }
        for (index, template) in self.templates.iter_mut().enumerate() {
            let mut pending = children[template.root].clone();
            while let Some(next) = pending.pop() {
                let module = &mut self.modules[next];
                if module.template.is_some() {
                    report.error(module.node, format!("the template `{}` lies inside another template", module.name));
                } else {
                    module.template = Some(index);
                    template.modules.push(next);
                    pending.extend(&children[next]);
                }
            }
            template.modules.sort_unstable();
        }
        for module in self.modules.iter().filter(|m| m.functional && m.template.is_some() && !m.marked_as_template) {
            let message = "is part of a template but not marked as one; it is simulated only in the instances";
            report.warn(module.node, format!("the module `{}` {message}", module.name));
        }
        ids
    }

    fn read_instances(&mut self, report: &mut Report, root: Node<'a>, templates: &FxHashMap<&str, Option<usize>>) {
        let count = items(root, "instance-set", "instance").count();
        self.ids.reserve(count);
        self.instances.reserve(count);
        for node in items(root, "instance-set", "instance") {
            let template = report.child(node, "instance-of").and_then(|of| {
                let id = report.required(of, "template-id")?;
                let template = templates.get(id);
                if template.is_none() {
                    report.add(of, Problem::new(format!("there is no template `{id}`")).suggest(id, templates.keys()));
                }
                *template?
            });
            let index = self.instances.len() as u32;
            let root = template.map(|template| self.templates[template].root as u32);
            let id = self.declare(report, node, root.map_or(Named::Broken, |root| Named::Instance { index, root }));
            if let (Some(id), Some(template)) = (id, template) {
                let siblings = &mut self.templates[template].instances;
                self.instances.push(Instance { node, id, template: template as u32, ordinal: siblings.len() as u32 });
                siblings.push(index);
            }
        }
    }
}

impl<'a> Module<'a> {
    fn read(report: &mut Report, node: Node<'a>, id: &'a str) -> Self {
        let name = find(node, &["property", "name"]).map(xml::text).filter(|name| !name.is_empty());
        let name = name.unwrap_or("module".into());
        if report.child(node, "property").is_some() {
            let mut before = xml::elements(node).take_while(|&child| xml::tag(child) != "property");
            let is_content = |&child: &Node| match xml::tag(child) {
                "port-set" | "physical-quantity-set" | "timeseries-set" => child.first_element_child().is_some(),
                other => other == "import",
            };
            if let Some(early) = before.find(is_content) {
                let tag = xml::tag(early);
                report.error(early, format!("`<{tag}>` must come after the `<property>` of the module `{name}`"));
            }
        }
        let mut ports = FxHashMap::default();
        for port in items(node, "port-set", "port") {
            let Some(id) = report.id(port, "port-id") else { continue };
            let quantity = "ref-physical-quantity-id";
            let publishes =
                xml::attribute(port, "direction") == Some("out") && xml::attribute(port, quantity).is_some();
            let publishes = publishes.then(|| report.id(port, quantity)).flatten();
            if ports.insert(id, Port { node: port, publishes }).is_some() {
                report.error(port, format!("the module `{name}` has two ports with the id {id}"));
            }
        }
        let functional = report.required(node, "type") == Some("functional-unit");
        if !functional && items(node, "physical-quantity-set", "physical-quantity").any(is_changing) {
            report.warn(node, format!("`{name}` is not a `functional-unit`, so its quantities are not simulated"));
        }
        let marked = find(node, &["property", "template"]).and_then(|flag| xml::attribute(flag, "state"));
        Self {
            node,
            id,
            name,
            parent: None,
            template: None,
            ports,
            functional,
            marked_as_template: marked == Some("true"),
        }
    }
}

fn is_changing(quantity: Node) -> bool {
    matches!(xml::attribute(quantity, "type"), Some("state" | "variable-parameter"))
}
