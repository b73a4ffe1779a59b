//! Reports and plots, as columns of data generators.

use rustc_hash::FxHashSet;

use super::formulas::Setting;
use super::{Output, Reader, every, listed};
use crate::xml::{self, Node};

impl<'a> Reader<'a, '_> {
    pub(super) fn outputs(&mut self, root: Node<'a, 'a>, prefix: &str) {
        // A figure only arranges plots.
        let outputs: Vec<Node> = listed(root, "listOfOutputs").filter(|&node| xml::tag(node) != "figure").collect();
        for &node in &outputs {
            if let Some(columns) = self.columns(node) {
                let name = xml::attribute(node, "id").unwrap_or(xml::tag(node));
                self.add(node, &format!("{prefix}{name}"), columns);
            }
        }
        if outputs.is_empty() {
            let columns = listed(root, "listOfDataGenerators").map(|generator| (label(generator), generator));
            self.add(root, &format!("{prefix}data"), columns.collect());
        }
    }

    /// Titles and data generators.
    fn columns(&mut self, node: Node<'a, 'a>) -> Option<Vec<(String, Node<'a, 'a>)>> {
        const GENERATORS: &str = "listOfDataGenerators";
        match xml::tag(node) {
            "report" => every(listed(node, "listOfDataSets").map(|set| {
                let title = xml::attribute(set, "label").map_or_else(|| label(set), str::to_owned);
                Some((title, self.referenced(set, "dataReference", GENERATORS)?))
            })),
            "plot2D" | "plot3D" => {
                let (mut columns, mut seen) = (Vec::new(), FxHashSet::default());
                for curve in listed(node, "listOfCurves").chain(listed(node, "listOfSurfaces")) {
                    let names = curve.attributes().map(|attribute| attribute.name());
                    let mut names: Vec<_> =
                        names.filter(|name| name.contains("DataReference") || name.contains("Error")).collect();
                    names.sort_unstable();
                    for name in names {
                        let generator = self.referenced(curve, name, GENERATORS)?;
                        if seen.insert(generator) {
                            columns.push((label(generator), generator));
                        }
                    }
                }
                Some(columns)
            }
            _ => self.unsupported(node),
        }
    }

    fn add(&mut self, node: Node, name: &str, columns: Vec<(String, Node<'a, 'a>)>) -> Option<()> {
        if columns.is_empty() {
            let problem = self.file.problem(node, format!("`<{}>` has no data to write", xml::tag(node)));
            let help = "a file in Flint's dialect goes with its sweep: blastema run SWEEP.phsp --sedml FILE";
            self.problems.push(if xml::tag(node) == "sedML" { problem.help(help) } else { problem });
            return None;
        }
        let columns = columns.into_iter().map(|(title, node)| Some((title, self.formula(node, Setting::Reporting)?)));
        let columns = every(columns)?;
        let mut name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        while !self.description.output_names.insert(name.to_lowercase()) {
            name.push('_');
        }
        self.description.outputs.push(Output { name, is_report: xml::tag(node) == "report", columns });
        Some(())
    }
}

fn label(node: Node) -> String {
    xml::attribute(node, "name").or(xml::attribute(node, "id")).unwrap_or_default().to_owned()
}
