//! An HTML page that needs no other file, and may load and run nothing.

use std::fmt::{self, Display, Formatter};

use crate::Scene;
use crate::markup::{data_address, escaped};

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

/// Every string that it is given is shown as text.
pub struct Page {
    title: String,
    body: String,
}

impl Page {
    pub fn new(title: &str) -> Self {
        Self { title: escaped(title), body: String::new() }
    }

    pub fn heading(&mut self, text: &str) {
        self.body += &format!("<h2>{}</h2>\n", escaped(text));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.body += &format!("<p>{}</p>\n", escaped(text));
    }

    pub fn warning(&mut self, text: &str) {
        self.body += &format!("<p class=\"warning\">{}</p>\n", lines(text));
    }

    /// Names with their values.
    pub fn facts(&mut self, facts: &[(&str, String)]) {
        let fact = |(name, value): &(&str, String)| format!("<dt>{}</dt><dd>{}</dd>\n", escaped(name), escaped(value));
        self.body += &format!("<dl>\n{}</dl>\n", facts.iter().map(fact).collect::<String>());
    }

    /// The first column holds names, and the others numbers.
    pub fn table(&mut self, titles: &[&str], rows: &[Vec<String>]) {
        let cell = |tag: &str, text: &str| format!("<{tag}>{}</{tag}>", escaped(text));
        let titles: String = titles.iter().map(|title| cell("th", title)).collect();
        self.body += &format!("<div class=\"wide\"><table>\n<tr>{titles}</tr>\n");
        for row in rows {
            self.body += &format!("<tr>{}</tr>\n", row.iter().map(|text| cell("td", text)).collect::<String>());
        }
        self.body += "</table></div>\n";
    }

    /// Folded away under its name.
    pub fn listing(&mut self, name: &str, text: &str) {
        self.body += &format!("<details><summary>{}</summary><pre>\n{}</pre></details>\n", escaped(name), lines(text));
    }

    pub fn figure(&mut self, scene: &Scene) {
        self.body += &format!("<figure>{}</figure>\n", scene.svg());
    }

    pub fn animation(&mut self, gif: &[u8], description: &str) {
        let (description, address) = (escaped(description), data_address("image/gif", gif));
        self.body += &format!("<figure><img alt=\"{description}\" src=\"{address}\"></figure>\n");
    }
}

fn lines(text: &str) -> String {
    text.lines().map(escaped).collect::<Vec<_>>().join("\n")
}

impl Display for Page {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (Self { title, body }, style) = (self, include_str!("page.css"));
        write!(
            out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}</body>\n</html>\n"
        )
    }
}
