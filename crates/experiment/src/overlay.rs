//! A TOML file with some of its keys given anew.

use blastema_diagnostics::Problem;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

/// The text of a file in which other keys have taken the place of its own.
#[derive(Clone, Debug, Default)]
pub struct Overlay {
    pub text: String,
    /// For each line of `text`, the line of the file that it is from.
    lines: Vec<Option<u32>>,
}

struct Source<'a> {
    text: &'a str,
    /// Empty unless it is the file.
    line_starts: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    source: &'a Source<'a>,
    key: &'a Spanned<DeString<'a>>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Source<'a> {
    fn parse(&self) -> Result<Spanned<DeTable<'a>>, Problem> {
        DeTable::parse(self.text).map_err(|error| Problem::new(format!("not valid TOML: {}", error.message())))
    }

    /// In the order of the text, which decides that of a grid's axes and of columns.
    fn entries(&'a self, table: &'a DeTable<'a>) -> Vec<Entry<'a>> {
        let mut entries: Vec<_> = table.iter().map(|(key, value)| Entry { source: self, key, value }).collect();
        entries.sort_by_key(|entry| entry.key.span().start);
        entries
    }
}

impl<'a> Entry<'a> {
    fn inner(self) -> Option<Vec<Self>> {
        self.value.get_ref().as_table().map(|table| self.source.entries(table))
    }
}

/// Each entry that counts, with the one that it covers.
fn covering<'a>(below: Vec<Entry<'a>>, above: Vec<Entry<'a>>) -> Vec<(Entry<'a>, Option<Entry<'a>>)> {
    let mut above: Vec<_> = above.into_iter().map(Some).collect();
    let places: rustc_hash::FxHashMap<_, _> = above.iter().flatten().map(|it| it.key.get_ref()).zip(0..).collect();
    let cover = |own: Entry<'a>| {
        let other = places.get(own.key.get_ref()).and_then(|&place: &usize| above[place].take());
        other.map_or((own, None), |other| (other, Some(own)))
    };
    let covered: Vec<_> = below.into_iter().map(cover).collect();
    covered.into_iter().chain(above.into_iter().flatten().map(|entry| (entry, None))).collect()
}

impl Overlay {
    /// Where both texts have a table at the top, `keys` replaces those of its keys that it names. Anything else that
    /// it names is replaced whole.
    pub fn of(file: &str, keys: &str) -> Result<Self, Problem> {
        let line_starts = std::iter::once(0).chain(file.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let (below, above) = (Source { text: file, line_starts }, Source { text: keys, line_starts: vec![] });
        let (lower, upper, mut overlay) = (below.parse()?, above.parse()?, Self::default());
        for (entry, covered) in covering(below.entries(lower.get_ref()), above.entries(upper.get_ref())) {
            match (covered.and_then(Entry::inner), entry.inner()) {
                (Some(own), Some(others)) => {
                    overlay.key(entry);
                    overlay.table(covering(own, others).into_iter().map(|(entry, _)| entry));
                }
                _ => overlay.entry(entry),
            }
        }
        Ok(overlay)
    }

    /// The line of the file, if any, that a line of the text is from.
    pub fn line_in_file(&self, line: u32) -> Option<u32> {
        *self.lines.get((line as usize).checked_sub(1)?)?
    }

    /// Begins a line for what starts at this byte of its source.
    fn begin_line(&mut self, source: &Source, start: usize) {
        if !self.lines.is_empty() {
            self.text.push('\n');
        }
        let line = source.line_starts.partition_point(|line_start| *line_start <= start) as u32;
        self.lines.push((line > 0).then_some(line));
    }

    fn key(&mut self, Entry { source, key, .. }: Entry) {
        self.begin_line(source, key.span().start);
        self.text.extend([&source.text[key.span()], " = "]);
    }

    fn entry(&mut self, entry: Entry) {
        self.key(entry);
        self.value(entry.source, entry.value);
    }

    fn table<'a>(&mut self, entries: impl IntoIterator<Item = Entry<'a>>) {
        self.text.push('{');
        for entry in entries {
            self.entry(entry);
            self.text.push(',');
        }
        self.text.push('}');
    }

    fn value<'a>(&mut self, source: &'a Source<'a>, value: &'a Spanned<DeValue<'a>>) {
        match value.get_ref() {
            DeValue::Table(table) => self.table(source.entries(table)),
            DeValue::Array(elements) => {
                self.text.push('[');
                for element in elements.iter() {
                    self.begin_line(source, element.span().start);
                    self.value(source, element);
                    self.text.push(',');
                }
                self.text.push(']');
            }
            _ => {
                let (written, line) = (&source.text[value.span()], self.lines.last().copied().flatten());
                self.text.push_str(written);
                self.lines.extend(written.matches('\n').map(|_| line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_replace_the_files_own_and_the_rest_keep_their_order_and_lines() {
        let file = "a = '''x\ny'''\n[t]\nz.b = 1\nz.a = 2\n'k k' = 3\nkept = true\n[[s]]\nn = 1\n[[s]]\nn = 2\n";
        let overlay = Overlay::of(file, "s = [{ n = 5 }]\nt = { 'k k' = 4, new = 'é' }").unwrap();
        let expected = "a = '''xy'''t = {z = {b = 1,a = 2,},'k k' = 4,kept = true,new = 'é',}s = [{n = 5,},]";
        assert_eq!(overlay.text.replace('\n', ""), expected);
        assert!(DeTable::parse(&overlay.text).is_ok());
        let line_of = |text| overlay.text.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
        assert_eq!(["kept", "a = 2", "new"].map(|text| overlay.line_in_file(line_of(text))), [Some(7), Some(5), None]);
    }
}
