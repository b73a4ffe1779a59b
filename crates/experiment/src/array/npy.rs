//! NumPy's `.npy` arrays, as fields over a tissue.

use blastema_diagnostics::Problem;

use super::element::{Element, Kind};

/// The values with the last index running fastest. Apart from leading sizes of 1, the array must have the `wanted`
/// shape, followed by one of the numbers of `components` unless that is 1.
pub(super) fn parse(bytes: &[u8], wanted: &[u64], components: &[u64]) -> Result<Vec<f64>, Problem> {
    let (Header { element, fortran_order, shape }, data) =
        Header::split(bytes).ok_or_else(|| Problem::new("is not an NPY array").help("write it with `numpy.save`"))?;
    let trimmed = |shape: &[u64]| shape.iter().copied().skip_while(|size| *size == 1).collect::<Vec<_>>();
    let with = |count: u64| wanted.iter().copied().chain((count > 1).then_some(count)).collect::<Vec<_>>();
    if components.iter().all(|&count| trimmed(&shape) != trimmed(&with(count))) {
        let problem = Problem::new(format!("has the shape {shape:?}, not {:?}", with(components[0])));
        return Err(problem.help("arrays are [z, y, x]"));
    }
    let (kind, width) = match *element.as_bytes() {
        [_, b'b' | b'u', width @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Unsigned, width),
        [_, b'i', width @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Signed, width),
        [_, b'f', width @ (b'4' | b'8')] => (Kind::Float, width),
        _ => return Err(Problem::new(format!("holds `{element}`")).help("use booleans, integers, float32 or float64")),
    };
    let (width, big_endian) = (usize::from(width - b'0'), element.starts_with('>'));
    if shape.iter().try_fold(width as u64, |bytes, size| bytes.checked_mul(*size)) != Some(data.len() as u64) {
        return Err(Problem::new("is not as long as its header says"));
    }
    let shape = trimmed(&shape);
    let number = |bytes| Element { kind, width, big_endian }.number(bytes);
    let stored_at = |index: usize| {
        let reverse =
            |(rest, at): (usize, usize), &size: &u64| (rest / size as usize, at * size as usize + rest % size as usize);
        if fortran_order { shape.iter().rfold((index, 0), reverse).1 } else { index }
    };
    Ok((0..data.len() / width).map(|index| number(&data[stored_at(index) * width..][..width])).collect())
}

struct Header<'a> {
    element: &'a str,
    fortran_order: bool,
    shape: Vec<u64>,
}

impl<'a> Header<'a> {
    fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (length, rest) = match bytes.strip_prefix(b"\x93NUMPY")? {
            [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
            [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
            _ => return None,
        };
        let (text, data) = rest.split_at_checked(length as usize)?;
        let text = std::str::from_utf8(text).ok()?;
        let after = |key: &str| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
        let sizes = after("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
        let header = Self {
            element: after("descr")?.split(['\'', '"']).nth(1)?,
            fortran_order: after("fortran_order")?.starts_with("True"),
            shape: sizes.filter(|size| !size.is_empty()).map(|size| size.parse().ok()).collect::<Option<_>>()?,
        };
        Some((header, data))
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn array(element: &str, fortran_order: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '{element}', 'fortran_order': {fortran_order}, 'shape': (2, 3), }}\n");
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
    }

    #[test]
    fn reads_every_order_of_bytes_and_indices() {
        let expected = [1.0, -2.0, 3.0, 4.0, 5.0, 6.0];
        for bytes in [
            array("<f8", "False", &expected.map(f64::to_le_bytes).concat()),
            array(">f4", "False", &expected.map(|value| (value as f32).to_be_bytes()).concat()),
            array("<i2", "True", &[1, 4, -2, 5, 3, 6].map(i16::to_le_bytes).concat()),
        ] {
            assert_eq!(parse(&bytes, &[1, 2, 3], &[1]).unwrap(), expected);
            assert!(parse(&bytes, &[3, 2], &[1]).unwrap_err().message.contains("[2, 3], not [3, 2]"));
            assert!((0..bytes.len()).all(|length| parse(&bytes[..length], &[2, 3], &[1]).is_err()));
        }
    }
}
