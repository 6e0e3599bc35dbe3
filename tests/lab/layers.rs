//! The order of modules in `docs/architecture.md` is the order of their imports.

use std::path::{Path, PathBuf};

use crate::support::project;

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .filter(|path| path.extension().unwrap() == "rs")
        .collect()
}

#[test]
fn a_module_uses_only_those_below_it() {
    let page = std::fs::read_to_string(project().join("docs/architecture.md")).unwrap();
    let table = page
        .split("## ")
        .find(|section| section.starts_with("Modules"))
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("| `"));
    let order: Vec<&str> = table.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect();
    let rank = |module: &str| {
        order.iter().position(|known| *known == module).unwrap_or_else(|| panic!("`{module}` is not in the table"))
    };
    let root = project().join("src");
    for path in sources(&root).into_iter().filter(|path| !path.ends_with("lib.rs")) {
        let (module, code) = (
            path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap(),
            std::fs::read_to_string(&path).unwrap(),
        );
        for used in code
            .split("crate::")
            .skip(1)
            .filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next())
        {
            assert!(rank(used) >= rank(module), "{} uses {used}", path.display());
        }
        assert!(module == "os" || !code.contains("unsafe_code"), "{}", path.display());
    }
}
