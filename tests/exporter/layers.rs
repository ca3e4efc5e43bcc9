//! The source's own layout: no two of its files or folders import each other, directly or by way of others.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree};

/// A module's or an item's path below `crate`.
type Name = Vec<String>;

/// For each module, what it imports, and whether it passes that on by `pub use`.
fn imports(folder: &Path, module: Name, found: &mut BTreeMap<Name, Vec<(Name, bool)>>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let own = [&module[..], &Vec::from_iter((!["mod", "lib"].contains(&stem)).then(|| stem.to_owned()))].concat();
        if path.is_dir() {
            imports(&path, own, found);
        } else if path.extension().unwrap() == "rs" {
            let mut names = Vec::new();
            for item in syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap().items {
                let Item::Use(item) = item else { continue };
                let is_public = !matches!(item.vis, syn::Visibility::Inherited);
                names.extend(leaves(&item.tree, own.clone()).into_iter().map(|name| (name, is_public)));
            }
            found.insert(own, names);
        }
    }
}

/// Another crate's item comes out as a child of the importing module, and so makes no edge.
fn leaves(tree: &UseTree, mut base: Name) -> Vec<Name> {
    match tree {
        UseTree::Path(path) => {
            match path.ident.to_string().as_str() {
                "crate" => base.clear(),
                "super" => _ = base.pop(),
                name => base.push(name.into()),
            }
            leaves(&path.tree, base)
        }
        UseTree::Group(group) => group.items.iter().flat_map(|tree| leaves(tree, base.clone())).collect(),
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            vec![[base, vec![ident.to_string()]].concat()]
        }
        UseTree::Glob(_) => vec![base],
    }
}

#[test]
fn no_two_files_or_folders_import_each_other() {
    let mut modules = BTreeMap::new();
    imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Name::new(), &mut modules);
    let defined_in = |name: &Name| {
        let passed_on = modules.get(&name[..name.len() - 1]).into_iter().flatten();
        passed_on
            .filter(|(_, is_public)| *is_public)
            .map(|(origin, _)| origin)
            .find(|origin| origin.last() == name.last())
            .unwrap_or(name)
            .clone()
    };
    // An edge joins the two siblings at which the paths part. A folder's own mod.rs is no sibling of its files.
    let mut edges = BTreeSet::new();
    for (from, names) in &modules {
        for to in names.iter().map(|(name, _)| defined_in(name)) {
            let parting = from.iter().zip(&to).position(|(one, other)| one != other);
            edges.extend(
                parting
                    .filter(|&at| modules.contains_key(&to[..=at]))
                    .map(|at| (from[..=at].join("/"), to[..=at].join("/"))),
            );
        }
    }
    assert!(
        edges.contains(&("poll".into(), "source".into()))
            && edges.contains(&("model/poll".into(), "model/reading".into()))
    );

    // An edge whose end imports nothing, or whose start nothing imports, is in no cycle.
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| before.iter().any(|edge| edge.0 == *to) && before.iter().any(|edge| edge.1 == *from));
        if edges == before {
            break;
        }
    }
    assert_eq!(edges, BTreeSet::new());
}
