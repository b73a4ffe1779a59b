//! Where workers run, and the syntax for saying so.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use blastema_remote::DEFAULT_PORT;

/// DS-CUDA writes a GPU's number where others write a port. No server listens this low, and no machine has more GPUs.
const GPU_NUMBERS: u16 = 64;

/// `HOST[:PORT][/DEVICE]`, `HOST:GPU` or `local[/DEVICE]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// A host and port, or `None` for a child process.
    pub server: Option<(String, u16)>,
    /// `None` for the run's own choice of device.
    pub device: Option<String>,
}

impl Endpoint {
    pub const LOCAL: Self = Self { server: None, device: None };

    /// Parses a list in which spaces separate virtual devices and commas join the workers of one.
    pub fn parse_groups(list: &str) -> Result<Vec<Vec<Self>>, String> {
        let list = list.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let groups = list.split_whitespace().map(|group| group.split(',').map(str::parse).collect());
        let groups: Vec<_> = groups.collect::<Result<_, _>>()?;
        if groups.is_empty() { Err("the list of servers is empty".into()) } else { Ok(groups) }
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |why: &str| format!("`{text}` {why}; write HOST[:PORT][/DEVICE], HOST:GPU or local[/DEVICE]");
        let (address, mut device) = match text.split_once('/') {
            Some((_, "")) => return Err(wrong("has no device after the slash")),
            Some((address, device)) => (address, Some(device.to_owned())),
            None => (text, None),
        };
        let (host, number) = match address.rsplit_once(':') {
            Some((host, number)) if !address.ends_with(']') && address.parse::<Ipv6Addr>().is_err() => {
                (host, Some(number.parse::<u16>().map_err(|_| wrong("has no valid port"))?))
            }
            _ => (address, None),
        };
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if host.is_empty() || (host.contains([':', '[', ']']) && host.parse::<Ipv6Addr>().is_err()) {
            return Err(wrong("has no valid host"));
        }
        if let Some(gpu) = number.filter(|&number| number < GPU_NUMBERS)
            && device.replace(format!("gpu:{gpu}")).is_some()
        {
            return Err(wrong("names two devices"));
        }
        let server = match (host, number.filter(|&number| number >= GPU_NUMBERS)) {
            ("local", None) => None,
            ("local", Some(_)) => return Err(wrong("is a child process, which has no port")),
            (host, port) => Some((host.to_owned(), port.unwrap_or(DEFAULT_PORT))),
        };
        Ok(Self { server, device })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.server {
            None => write!(f, "local")?,
            Some((host, port)) if host.contains(':') => write!(f, "[{host}]:{port}")?,
            Some((host, port)) => write!(f, "{host}:{port}")?,
        }
        self.device.iter().try_for_each(|device| write!(f, "/{device}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal_form(list: &str) -> Vec<String> {
        let join = |group: &Vec<Endpoint>| group.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(",");
        Endpoint::parse_groups(list).unwrap().iter().map(join).collect()
    }

    #[test]
    fn spaces_separate_and_commas_join() {
        assert_eq!(normal_form(" a:0,b:1  c:9000/cpu, d "), ["a:7471/gpu:0,b:7471/gpu:1", "c:9000/cpu,d:7471"]);
        assert_eq!(normal_form("local/gpu:1,local local:2"), ["local/gpu:1,local", "local/gpu:2"]);
        assert_eq!(normal_form("::1,[::1],[::1]:9000/gpu:3"), ["[::1]:7471,[::1]:7471,[::1]:9000/gpu:3"]);
    }

    #[test]
    fn malformed_lists_are_refused() {
        for list in ["", " ", "a,", ",a", "a:", "a:70000", "a:x", "a/", "a:1/cpu", ":9000", "local:9000", "a:1:2"] {
            assert!(Endpoint::parse_groups(list).is_err(), "{list:?}");
        }
    }
}
