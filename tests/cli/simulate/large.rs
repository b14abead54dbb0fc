//! Functions far longer than usual, in which the work and the figures have to stay in proportion.

use super::figures;
use crate::salvage::folder_with;
use crate::support::Folder;

/// A chain of GEPs from `%p0` to `%p{links}`, with `use_of` each link after it.
fn chain(links: u64, use_of: impl Fn(u64) -> String) -> Folder {
    let steps = (1..=links).map(|n| format!("%p{n} = getelementptr i8, ptr %p{}, i64 1\n{}\n", n - 1, use_of(n)));
    let start = "#dbg_value(i64 %a, !10, !DIExpression(), !9)\n%p0 = getelementptr i8, ptr %p, i64 0\n";
    folder_with(&(start.to_owned() + &steps.collect::<String>()))
}

fn store(link: u64) -> String {
    format!("store i8 0, ptr %p{link}, !dbg !9")
}

#[test]
fn a_chain_of_offsets_is_one_displacement() {
    let code_bytes = |links| figures(&chain(links, store).json("simulate in.ll"), "scope_bytes")[1];
    // A store is 3 bytes, a displacement and an immediate. The return is 1.
    assert_eq!(code_bytes(10), 10 * 5 + 1);
    // A longer chain also has a `lea` now and then. llc takes 4 to 7 bytes for each store.
    assert!((5000..7000).contains(&code_bytes(1000)));
}

#[test]
fn a_long_chain_of_offsets_can_be_checked() {
    let folder = chain(8000, |link| if link == 8000 { store(link) } else { String::new() });
    assert_eq!(folder.json("simulate in.ll --check")["check"]["checked"], 2);
}

#[test]
fn functions_in_ever_deeper_namespaces_are_lowered() {
    let folder = folder_with("");
    let mut text = folder.read("in.ll") + "!100 = !DINamespace(name: \"n\", scope: null)\n";
    text.extend((100..40_000).map(|n| format!("!{} = !DINamespace(name: \"n\", scope: !{n})\n", n + 1)));
    text.extend((1..40).map(|n| {
        let (id, scope) = (50 + n, 1000 * n);
        format!(
            "define void @g{n}() !dbg !{id} {{\n ret void\n}}
             !{id} = distinct !DISubprogram(name: \"g{n}\", scope: !{scope}, file: !0, line: 1, unit: !1)\n"
        )
    }));
    folder.write("in.ll", text);
    assert_eq!(folder.json("simulate in.ll")["simulation"]["functions"], 40);
}
