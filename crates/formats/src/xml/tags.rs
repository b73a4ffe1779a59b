//! Limits on tags, checked in one pass before the parser builds anything.

use memchr::{memchr, memchr3, memmem};

/// Every later stage recurses over expressions, so this bounds their use of the stack too.
pub const MAX_DEPTH: usize = 512;

/// The parser compares each attribute with the others, and copies the namespaces in force to each element that
/// declares another.
const MAX_ATTRIBUTES: usize = 256;
const MAX_NAMESPACES: usize = 1024;

pub fn too_deep() -> String {
    format!("elements are nested more than {MAX_DEPTH} deep")
}

/// The offset of the first tag that is over a limit, and which. What is malformed is left to the parser.
pub fn excess(source: &str) -> Option<(usize, String)> {
    let (text, mut at) = (source.as_bytes(), 0);
    // For each open element, the declarations of namespaces on it and around it.
    let mut open: Vec<usize> = Vec::new();
    loop {
        let start = at + memchr(b'<', &text[at..])?;
        let after = |from: usize, end: &str| Some(from + memmem::find(&text[from..], end.as_bytes())? + end.len());
        at = match &text[start + 1..] {
            [b'!', b'-', b'-', ..] => after(start + 4, "-->")?,
            [b'!', b'[', ..] => after(start + 3, "]]>")?,
            [b'?', ..] => after(start + 2, "?>")?,
            // The parser heeds no quotes in the other declarations.
            [b'!', name @ ..] if !name.starts_with(b"ENTITY") && !name.starts_with(b"DOCTYPE") => after(start, ">")?,
            [b'!', ..] => {
                // An entity's quoted text may hold tags, and whatever it leaves open ends with the quote.
                let mut next = start;
                loop {
                    next += text[next..].iter().position(|byte| b">[\"'".contains(byte))? + 1;
                    let quote @ (b'"' | b'\'') = text[next - 1] else { break next };
                    let length = memchr(quote, &text[next..])?;
                    if let Some((offset, message)) = excess(&source[next..next + length]) {
                        return Some((next + offset, message));
                    }
                    next += length + 1;
                }
            }
            [b'/', ..] => {
                open.pop();
                start + 1
            }
            _ => {
                let (end, attributes, declared) = start_tag(text, start)?;
                let namespaces = open.last().unwrap_or(&0) + declared;
                if attributes > MAX_ATTRIBUTES {
                    return Some((start, format!("the element has over {MAX_ATTRIBUTES} attributes")));
                } else if namespaces > MAX_NAMESPACES {
                    return Some((start, format!("over {MAX_NAMESPACES} namespaces are declared around the element")));
                } else if open.len() == MAX_DEPTH {
                    return Some((start, too_deep()));
                }
                open.extend((text[end - 1] != b'/').then_some(namespaces));
                end
            }
        };
    }
}

/// Where its `>` is, how many attributes it has, and how many of them declare a namespace.
fn start_tag(text: &[u8], mut at: usize) -> Option<(usize, usize, usize)> {
    let (mut attributes, mut declared) = (0, 0);
    loop {
        let next = at + memchr3(b'>', b'"', b'\'', &text[at..])?;
        if text[next] == b'>' {
            return Some((next, attributes, declared));
        }
        attributes += 1;
        declared += usize::from(text[at..next].trim_ascii_start().starts_with(b"xmlns"));
        at = next + 2 + memchr(text[next], &text[next + 1..])?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_only_real_tags() {
        let nested = |depth: usize| "<a b='/>' c=\"'\">".repeat(depth);
        let harmless = format!("<!-- <a> --><![CDATA[<a>]]><?pi <a> ?>{}", "<a></a><b/>".repeat(MAX_DEPTH));
        assert_eq!(excess(&(nested(MAX_DEPTH - 1) + &harmless)), None);
        assert_eq!(excess(&nested(MAX_DEPTH + 1)), Some((nested(MAX_DEPTH).len(), too_deep())));
        let wide = |name: &str, count| format!("<a{}>", format!(" {name}='1'").repeat(count));
        assert!(excess(&wide("b", MAX_ATTRIBUTES + 1)).unwrap().1.contains("attributes"));
        assert!(excess(&wide("xmlns:b", MAX_ATTRIBUTES).repeat(5)).unwrap().1.contains("namespaces"));
    }

    #[test]
    fn a_declaration_or_comment_hides_no_later_tag() {
        let wide = format!("<a{}/>", " b='1'".repeat(MAX_ATTRIBUTES + 1));
        let declarations = ["<!ENTITY e \"<!--\">", "<!-- it's -->", "<!ELEMENT a \">", "<!ATTLIST a [<!-- >"];
        let types = declarations.map(|declaration| format!("<!DOCTYPE a [{declaration}]>"));
        for before in types.iter().map(String::as_str).chain(["<!--> <x \" -->"]) {
            assert_eq!(excess(&format!("{before}{wide}")).unwrap().0, before.len());
        }
        assert_eq!(excess(&format!("<!ENTITY e \"{wide}\">")).unwrap().0, 12);
    }
}
