//! The `comp` package: a copy of every submodel's elements, with deletions and replacements applied.
//!
//! Nothing is renamed or rewritten. A replaced part points to its successor, and a name is looked up in the instance
//! whose mathematics uses it. A model without submodels is a hierarchy of one.

use std::rc::Rc;

use blastema_diagnostics::{Location, Problem, Problems};

use super::document::{Definition, Element, Kind, Reference, Replacement, Space};
use super::library::Library;

const MAX_DEPTH: usize = 64;
/// Submodels that each hold several others multiply. This bounds the memory of their copies.
const MAX_BYTES: usize = 128 << 20;
const BYTES_PER_PART: usize = 128;

/// One element in one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PartId(pub usize);

pub struct Instance {
    pub definition: Rc<Definition>,
    /// What its names begin with, such as `cell__nucleus__`.
    pub prefix: String,
    /// The submodel that it is a copy for.
    pub submodel: Option<PartId>,
    first: usize,
}

#[derive(Clone)]
struct Part {
    instance: usize,
    deleted: bool,
    successor: Option<(PartId, Vec<Conversion>)>,
    /// Of a submodel.
    copy: Option<usize>,
}

/// A successor's value is that of what it replaced, multiplied or divided by a parameter.
#[derive(Clone, Copy)]
pub struct Conversion {
    pub factor: PartId,
    pub divides: bool,
}

pub struct Hierarchy {
    /// The main model is the first.
    pub instances: Vec<Instance>,
    parts: Vec<Part>,
    bytes: usize,
}

impl Hierarchy {
    pub fn build(library: &mut Library, main: Rc<Definition>) -> Result<Self, Problems> {
        let mut hierarchy = Self { instances: Vec::new(), parts: Vec::new(), bytes: 0 };
        hierarchy.instantiate(library, 0, main, None)?;
        // A model's own changes come before those that others make to it.
        let mut problems = Problems::default();
        for instance in (0..hierarchy.instances.len()).rev() {
            let Instance { definition, first, .. } = &hierarchy.instances[instance];
            for (part, element) in (*first..).map(PartId).zip(&definition.clone().elements) {
                if let (Kind::Deletion(reference), Some(submodel)) = (&element.kind, hierarchy.parent(part))
                    && let Some(deleted) = problems.note(hierarchy.follow_from(submodel, reference))
                {
                    hierarchy.parts[deleted.0].deleted = true;
                }
                for replacement in &element.replacements {
                    problems.note(hierarchy.replace(part, replacement));
                }
            }
        }
        problems.or(hierarchy)
    }

    fn instantiate(
        &mut self,
        library: &mut Library,
        document: usize,
        definition: Rc<Definition>,
        submodel: Option<PartId>,
    ) -> Result<(), Problems> {
        let (instance, first) = (self.instances.len(), self.parts.len());
        let mut prefix = String::new();
        if let Some(submodel) = submodel {
            prefix = self.title(submodel) + "__";
            let names = definition.elements.iter().map(|element| element.id.as_ref().map_or(0, String::len));
            self.bytes += names.chain([0]).map(|name| BYTES_PER_PART + prefix.len() + name).sum::<usize>();
            self.check_growth(submodel, &definition)?;
            self.parts[submodel.0].copy = Some(instance);
        }
        self.parts
            .resize(first + definition.elements.len(), Part { instance, deleted: false, successor: None, copy: None });
        self.instances.push(Instance { definition: definition.clone(), prefix, submodel, first });
        for (part, element) in (first..).map(PartId).zip(&definition.elements) {
            if let Kind::Submodel { model, .. } = &element.kind {
                let (document, inner) = library.model(document, model, &element.location)?;
                self.instantiate(library, document, inner, Some(part))?;
            }
        }
        Ok(())
    }

    fn check_growth(&self, submodel: PartId, definition: &Rc<Definition>) -> Result<(), Problem> {
        let outer = || self.lineage(self.instance_of(submodel));
        let message = if outer().any(|instance| Rc::ptr_eq(&self.instances[instance].definition, definition)) {
            format!("the model `{}` contains itself", definition.name)
        } else if outer().count() > MAX_DEPTH {
            format!("submodels are nested more than {MAX_DEPTH} deep")
        } else if self.bytes > MAX_BYTES {
            format!("the submodels expand to too many elements: over {}", self.parts.len())
        } else {
            return Ok(());
        };
        Err(self.problem(submodel, message))
    }

    fn replace(&mut self, own: PartId, replacement: &Replacement) -> Result<(), Problem> {
        let (instance, at) = (self.instance_of(own), &replacement.reference.location);
        let submodel = self.declared(instance, Space::Global, &replacement.submodel, at)?;
        let other = self.follow_from(submodel, &replacement.reference)?;
        let factor = replacement.factor.as_ref().map(|name| self.declared(instance, Space::Global, name, at));
        let factor = factor.transpose()?.map(|factor| Conversion { factor, divides: false });
        let (old, new) = if replacement.yields { (own, other) } else { (other, own) };
        let ((old, undone), (new, further)) = (self.survivor(old), self.survivor(new));
        let undone = undone.into_iter().map(|conversion| Conversion { divides: !conversion.divides, ..conversion });
        let conversions: Vec<Conversion> = undone.chain(factor).chain(further).collect();
        if conversions.len() > MAX_DEPTH {
            return Err(self.problem(own, format!("a replacement goes through more than {MAX_DEPTH} conversions")));
        }
        if old != new {
            self.parts[old.0].successor = Some((new, conversions));
        }
        Ok(())
    }

    /// The part that `reference` names within `submodel`.
    fn follow_from(&self, submodel: PartId, reference: &Reference) -> Result<PartId, Problem> {
        self.follow(self.copy_of(submodel, &reference.location)?, reference)
    }

    fn follow(&self, mut instance: usize, Reference { steps, location }: &Reference) -> Result<PartId, Problem> {
        let mut found = None;
        for (space, id) in steps {
            if let Some(submodel) = found {
                instance = self.copy_of(submodel, location)?;
            }
            let part = self.declared(instance, *space, id, location)?;
            found = Some(match &self.element(part).kind {
                Kind::Port(inner) if *space == Space::Port && inner.steps[0].0 == Space::Port => {
                    return Err(self.problem(part, "a port cannot refer to a port of its own model"));
                }
                Kind::Port(inner) if *space == Space::Port => self.follow(instance, inner)?,
                _ => part,
            });
        }
        found.ok_or_else(|| Problem::new("the reference is empty").at(location.clone()))
    }

    fn copy_of(&self, submodel: PartId, at: &Location) -> Result<usize, Problem> {
        let problem = || Problem::new(format!("`{}` is not a submodel", self.title(submodel))).at(at.clone());
        self.parts[submodel.0].copy.ok_or_else(problem)
    }

    /// The part that has this id in an instance, whatever has become of it.
    pub fn declared(&self, instance: usize, space: Space, id: &str, at: &Location) -> Result<PartId, Problem> {
        let Instance { definition, first, submodel, .. } = &self.instances[instance];
        definition.find(space, id).map(|index| PartId(first + index)).ok_or_else(|| {
            let model = if submodel.is_some() { format!(" in the model `{}`", definition.name) } else { String::new() };
            Problem::new(format!("`{id}` is not defined{model}")).at(at.clone()).suggest(id, definition.ids_in(space))
        })
    }

    /// The part that `name` declares for `user`, whose own parameters, if it is a kinetic law, hide the model's.
    pub fn lookup(&self, user: PartId, name: &str) -> Result<PartId, Problem> {
        let (instance, element) = (self.instance_of(user), self.element(user));
        let Instance { definition, first, .. } = &self.instances[instance];
        let local = definition.find(Space::Local(user.0 - first), name).map(|index| PartId(first + index));
        if let Some(local) = local.filter(|local| !self.parts[local.0].deleted) {
            return Ok(local);
        }
        let part = self.declared(instance, Space::Global, name, &element.location)?;
        if self.is_live(self.survivor(part).0) {
            return Ok(part);
        }
        Err(self.problem(user, format!("`{}` is used here, but has been deleted", self.title(part))))
    }

    /// The part that `name` finally stands for.
    pub fn resolve(&self, user: PartId, name: &str) -> Result<PartId, Problem> {
        Ok(self.survivor(self.lookup(user, name)?).0)
    }

    /// The last in a line of replacements, and the conversions on the way.
    pub fn survivor(&self, mut part: PartId) -> (PartId, Vec<Conversion>) {
        let mut conversions = Vec::new();
        while let Some((next, more)) = &self.parts[part.0].successor {
            conversions.extend(more);
            part = *next;
        }
        (part, conversions)
    }

    /// Whether neither it nor anything that holds it has been deleted or replaced.
    pub fn is_live(&self, part: PartId) -> bool {
        let holder = |&part: &PartId| self.parent(part).or(self.instances[self.instance_of(part)].submodel);
        let stays = |part: PartId| !self.parts[part.0].deleted && self.parts[part.0].successor.is_none();
        std::iter::successors(Some(part), holder).all(stays)
    }

    pub fn all(&self) -> impl Iterator<Item = (PartId, &Element)> {
        (0..self.parts.len()).map(|index| (PartId(index), self.element(PartId(index))))
    }

    pub fn live(&self) -> impl Iterator<Item = (PartId, &Element)> {
        self.all().filter(|&(part, _)| self.is_live(part))
    }

    /// The live children of a live part.
    pub fn children(&self, part: PartId) -> impl Iterator<Item = (PartId, &Element)> {
        let first = self.instances[self.instance_of(part)].first;
        let children = self.element(part).children.iter().map(move |index| PartId(first + index));
        children.filter(|&child| self.is_live(child)).map(|child| (child, self.element(child)))
    }

    pub fn element(&self, part: PartId) -> &Element {
        let instance = &self.instances[self.instance_of(part)];
        &instance.definition.elements[part.0 - instance.first]
    }

    pub fn instance_of(&self, part: PartId) -> usize {
        self.parts[part.0].instance
    }

    /// An instance and those that hold it, from the inside out.
    pub fn lineage(&self, instance: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(instance), |&inner| Some(self.instance_of(self.instances[inner].submodel?)))
    }

    pub fn parent(&self, part: PartId) -> Option<PartId> {
        Some(PartId(self.instances[self.instance_of(part)].first + self.element(part).parent?))
    }

    /// `submodel__id`, or `submodel__reaction.id` for a local parameter.
    pub fn title(&self, part: PartId) -> String {
        let element = self.element(part);
        let id = element.id.clone().unwrap_or_else(|| format!("(line {})", element.location.line));
        match (&element.kind, self.parent(part).and_then(|law| self.parent(law))) {
            (Kind::LocalParameter, Some(reaction)) => format!("{}.{id}", self.title(reaction)),
            _ => format!("{}{id}", self.instances[self.instance_of(part)].prefix),
        }
    }

    pub fn problem(&self, part: PartId, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.element(part).location.clone())
    }
}
