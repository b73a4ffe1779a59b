//! Finding a module's variables, which the driver cannot list.

use object::{Object, ObjectSection, ObjectSymbol};

/// The variables that a cubin or PTX declares. A fat binary's contents are not documented, so it has none.
pub fn variables(image: &[u8]) -> Vec<String> {
    let Ok(cubin) = object::File::parse(image) else {
        return str::from_utf8(image).map_or(vec![], |ptx| ptx.lines().filter_map(declared).collect());
    };
    let is_variable = |symbol: &object::Symbol| {
        let section = symbol.section_index().and_then(|index| cubin.section_by_index(index).ok());
        let section = section.and_then(|section| section.name().ok()).unwrap_or_default();
        symbol.size() > 0 && (section.starts_with(".nv.global") || section == ".nv.constant3")
    };
    cubin.symbols().filter(is_variable).filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect()
}

/// The name in a line such as `.visible .const .align 4 .b8 weights[20];`.
fn declared(line: &str) -> Option<String> {
    let mut words = line.split(['[', '=', ';']).next()?.split_whitespace();
    let space = words.find(|word| ![".visible", ".weak", ".common"].contains(word))?;
    [".global", ".const"].contains(&space).then(|| words.last().map(str::to_owned))?
}

#[cfg(test)]
mod tests {
    #[test]
    fn ptx_declares_variables_in_global_and_constant_memory() {
        let ptx = ".global .align 8 .u64 total;\n.visible .const .align 4 .b8 weights[20] = {1, 2};\n\
                   .shared .b8 tile[4];\n.visible .entry add(\n\tld.global.u32 %r1, [%rd1];\n\0";
        assert_eq!(super::variables(ptx.as_bytes()), ["total", "weights"]);
    }
}
