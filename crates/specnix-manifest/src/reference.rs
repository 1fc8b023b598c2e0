//! Generates the reference page from the serde types and the comments on their fields.

use std::collections::BTreeMap;
use std::fmt::Write;

use syn::parse::ParseBuffer;
use syn::{Attribute, Expr, Fields, GenericArgument, Item, ItemStruct, Lit, PathArguments, Type};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/manifest.md");

const SOURCES: [&str; 7] = [
    include_str!("caches.rs"),
    include_str!("config.rs"),
    include_str!("file.rs"),
    include_str!("repositories.rs"),
    include_str!("sources.rs"),
    include_str!("target.rs"),
    include_str!("../../specnix-gpu/src/toolchain_table.rs"),
];

const EXAMPLE: &str = r#"[targets.hello]
spec = "hello.spec"
arches = ["80", "90a"]
expect.gpu-code = ["/usr/lib64/libhello.so.*"]

[targets.hello-mpi]
extends = "hello"
with = ["mpi"]
"#;

struct Reference {
    structs: BTreeMap<String, ItemStruct>,
    /// The heading under which each struct has been described.
    headings: BTreeMap<String, String>,
}

impl Reference {
    fn new() -> Self {
        let files = SOURCES.map(|text| syn::parse_file(text).unwrap().items);
        let structs = files.into_iter().flatten().filter_map(|item| match item {
            Item::Struct(it) if matches!(it.fields, Fields::Named(_)) => {
                Some((it.ident.to_string(), it))
            }
            _ => None,
        });
        Self {
            structs: structs.collect(),
            headings: BTreeMap::new(),
        }
    }

    /// The keys of the struct `name` at `prefix`, and then a section for each table within it.
    fn describe(&mut self, name: &str, prefix: &str) -> String {
        let item = self.structs[name].clone();
        if let Some(written) = serde_option(&item.attrs, "try_from") {
            self.headings
                .insert(written.clone(), self.headings[name].clone());
            return self.describe(&written, prefix);
        }
        let (mut rows, mut sections) = (String::new(), String::new());
        for field in &item.fields {
            if serde_option(&field.attrs, "skip").is_some() {
                continue;
            }
            let mut key = field.ident.as_ref().unwrap().to_string();
            match serde_option(&item.attrs, "rename_all").as_deref() {
                Some("kebab-case") => key = key.replace('_', "-"),
                other => assert_eq!(other, None),
            }
            let key = serde_option(&field.attrs, "rename").unwrap_or(key);
            let meaning = comment(&field.attrs);
            assert!(!meaning.is_empty(), "`{key}` of {name} needs a doc comment");

            let (outer, inner) = split(&field.ty);
            let table = inner.map_or(outer.clone(), |it| split(it).0);
            if !self.structs.contains_key(&table) {
                writeln!(rows, "|`{key}`|{}|{meaning}|", toml_type(&field.ty)).unwrap();
            } else if let Some(heading) = self.headings.get(&table) {
                let brackets = if outer == "Vec" { "[table]" } else { "table" };
                writeln!(rows, "|`{key}`|{brackets}|{meaning} See `{heading}`.|").unwrap();
            } else {
                let name = if outer == "BTreeMap" { ".NAME" } else { "" };
                let path = format!("{prefix}{key}{name}");
                let heading = match &*outer {
                    "Vec" => format!("[[{path}]]"),
                    _ => format!("[{path}]"),
                };
                write!(sections, "\n### `{heading}`\n\n{meaning}\n").unwrap();
                self.headings.insert(table.clone(), heading);
                sections += &self.describe(&table, &format!("{path}."));
            }
        }
        if rows.is_empty() {
            return sections;
        }
        format!("\n|Key|Type|Meaning|\n|-|-|-|\n{rows}{sections}")
    }
}

/// A type's name, and its last argument: the `T` of `Vec<T>` or of `BTreeMap<K, T>`.
fn split(rust: &Type) -> (String, Option<&Type>) {
    let Type::Path(rust) = rust else {
        panic!("a key's type must have a name");
    };
    let last = rust.path.segments.last().unwrap();
    let inner = match &last.arguments {
        PathArguments::AngleBracketed(it) => match it.args.last() {
            Some(GenericArgument::Type(inner)) => Some(inner),
            _ => None,
        },
        _ => None,
    };
    (last.ident.to_string(), inner)
}

fn toml_type(rust: &Type) -> String {
    let (name, inner) = split(rust);
    let inner = inner.map(toml_type).unwrap_or_default();
    match &*name {
        "Option" => inner,
        "Vec" | "OneOrMany" => format!("[{inner}]"),
        "BTreeMap" => format!("{{{inner}}}"),
        "ArchList" => "[string]".into(),
        "Mirrors" | "Names" => "{[string]}".into(),
        "bool" => "boolean".into(),
        "i64" | "u32" | "NonZeroU16" | "NonZeroUsize" => "integer".into(),
        "String" | "PathBuf" | "AllowedFolder" | "InnerPath" | "Arch" | "CacheUrl" | "Glibc"
        | "Release" | "RepositoryKind" => "string".into(),
        _ => panic!("add {name} here, or its file to SOURCES if it is a table"),
    }
}

/// The value of `option` in `#[serde(…)]`, which is empty if it is only a word.
fn serde_option(attributes: &[Attribute], option: &str) -> Option<String> {
    let mut found = None;
    for attribute in attributes.iter().filter(|it| it.path().is_ident("serde")) {
        let parsed = attribute.parse_nested_meta(|meta| {
            let value = meta.value().and_then(ParseBuffer::parse::<syn::LitStr>);
            if meta.path.is_ident(option) {
                found = Some(value.map(|it| it.value()).unwrap_or_default());
            }
            Ok(())
        });
        parsed.unwrap();
    }
    found
}

fn comment(attributes: &[Attribute]) -> String {
    let docs = attributes.iter().filter(|it| it.path().is_ident("doc"));
    let lines = docs.filter_map(|it| match &it.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Str(line),
            ..
        }) => Some(line.value()),
        _ => None,
    });
    lines.collect::<String>().trim().to_owned()
}

#[test]
fn the_page_is_what_the_types_say() {
    crate::Manifest::parse("the example", EXAMPLE).unwrap();
    let mut reference = Reference::new();
    let manifest = reference.describe("Manifest", "");
    let config = reference.describe("Config", "");
    let page = format!(
        "Generated from the types in `crates/specnix-manifest`: edit their doc comments.\n\n\
         # Settings\n\n```toml\n{EXAMPLE}```\n\n\
         `[string]` is a list of strings, and `{{string}}` a table of them.\n\n\
         ## `specnix.toml`\n{manifest}\n## `~/.config/specnix/config.toml`\n{config}"
    );
    expect_test::expect_file![PAGE].assert_eq(&page);
}
