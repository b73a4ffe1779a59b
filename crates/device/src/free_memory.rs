//! How much more memory this process may take.

use std::fs::read_to_string;
use std::path::Path;

// Of the files that call Unix, this one is compiled first.
#[cfg(not(unix))]
compile_error!("Blastema needs Linux or macOS. On Windows, install it inside WSL 2.");

/// The memory that the system calls available, or less if a control group is nearer to its limit. Where there is no
/// `/proc` to say so, as on macOS, it is all the memory that is installed.
pub fn host_free_bytes() -> Option<u64> {
    free_bytes_under(Path::new("/")).or_else(installed_bytes)
}

fn installed_bytes() -> Option<u64> {
    // SAFETY: `sysconf` only reads a setting, and gives -1 if there is none.
    let setting = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    setting(libc::_SC_PHYS_PAGES)?.checked_mul(setting(libc::_SC_PAGESIZE)?)
}

/// Where one version of control groups keeps its figures.
struct Hierarchy {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` for cached files, which count as used but are given up on demand.
    cache: [&'static str; 2],
}

const VERSION_1: Hierarchy = Hierarchy {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};

const VERSION_2: Hierarchy = Hierarchy {
    mount: "sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    cache: ["active_file", "inactive_file"],
};

fn free_bytes_under(root: &Path) -> Option<u64> {
    let mut free = field(&read_to_string(root.join("proc/meminfo")).ok()?, "MemAvailable:")?.saturating_mul(1024);
    for line in read_to_string(root.join("proc/self/cgroup")).unwrap_or_default().lines() {
        let (hierarchy, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (VERSION_2, group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => (VERSION_1, group),
            _ => continue,
        };
        // Every ancestor's limit applies, and a container may see only the top of the path.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            free = free.min(hierarchy.room(&root.join(hierarchy.mount).join(group)).unwrap_or(free));
        }
    }
    Some(free)
}

impl Hierarchy {
    fn room(&self, group: &Path) -> Option<u64> {
        let number = |file| read_to_string(group.join(file)).ok()?.trim().parse::<u64>().ok();
        let (limit, usage) = (number(self.limit)?, number(self.usage)?);
        let statistics = read_to_string(group.join("memory.stat")).unwrap_or_default();
        let cache = self.cache.iter().filter_map(|name| field(&statistics, name)).sum();
        Some(limit.saturating_sub(usage.saturating_sub(cache)))
    }
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_bytes_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        free_bytes_under(root.path())
    }

    const SYSTEM: (&str, &str) = ("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");

    #[test]
    fn the_system_figure_holds_without_limits() {
        assert_eq!(free_bytes_with(&[]), None);
        assert_eq!(free_bytes_with(&[SYSTEM]), Some(8000 * 1024));
    }

    #[test]
    fn no_more_is_free_than_is_installed() {
        assert!((1 << 20..=installed_bytes().unwrap()).contains(&host_free_bytes().unwrap()));
    }

    #[test]
    fn an_ancestors_limit_applies_and_cache_is_free() {
        let files = [
            SYSTEM,
            ("proc/self/cgroup", "0::/job/task\n"),
            ("sys/fs/cgroup/job/task/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.current", "3000\n"),
            ("sys/fs/cgroup/job/memory.stat", "anon 2300\ninactive_file 500\nactive_file 200\n"),
        ];
        assert_eq!(free_bytes_with(&files), Some(2700));
    }

    #[test]
    fn a_version_1_container_sees_its_limit_at_the_top() {
        let files = [
            SYSTEM,
            ("proc/self/cgroup", "3:cpu:/\n2:memory:/containers/one\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n"),
        ];
        assert_eq!(free_bytes_with(&files), Some(3000));
    }
}
