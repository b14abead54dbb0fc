//! Which text and which links stand for the source.

use crate::support::Folder;

const SOURCE: &str = "int twice(int x) {\n  return x * 2;\n}\n";
const DIFFERS: &str = "differs from the one that was compiled";

#[test]
#[ignore = "needs clang"]
fn a_file_is_shown_only_if_it_has_the_recorded_checksum() {
    let folder = Folder::new();
    folder.write("a.c", SOURCE);
    folder.sh("clang -g -shared a.c -o a.so; mkdir kept; sed 's/$/\\r/' a.c > kept/a.c");
    folder.run("snapshot a.so -o a.dbgstats").exits(0);
    folder.write("a.c", SOURCE.replace("* 2", "* 3"));
    for question in ["a.so twice", "a.dbgstats twice", "a.so a.c:2"] {
        let edited = folder.run(&format!("explain {question}")).exits(0).stdout;
        assert!(edited.contains(DIFFERS) && !edited.contains("return x"), "{edited}");
        // The edited file is passed over, and the one that was kept differs only in its line endings.
        let kept = folder.run(&format!("explain {question} --source-dir . --source-dir kept")).exits(0).stdout;
        assert!(kept.contains("return x * 2") && !kept.contains(DIFFERS), "{kept}");
    }
}

/// GCC records no checksum.
#[test]
fn an_earlier_step_of_a_trend_does_not_show_the_source_of_a_later_build() {
    let folder = Folder::new();
    folder.write("a.c", SOURCE);
    folder.sh("gcc -g -shared a.c -o first; gcc -O1 -g -shared a.c -o second");
    folder.write("a.c", format!("// One\n// Two\n{SOURCE}"));
    folder.sh("gcc -O2 -g -shared a.c -o third");
    let page = folder.run("diff first second third --format html").exits(0).stdout;
    let steps: Vec<&str> = page.split("type=\"application/json\">").skip(1).collect();
    assert!(steps[0].contains("seems to have been edited") && !steps[0].contains("// One"));
    assert!(steps[1].contains("return x * 2"));
}

#[test]
fn a_link_starts_at_the_checkout_wherever_the_build_folder_is() {
    let link = |folder: &Folder, args: &str| {
        let args = format!("{args} --by function --format markdown --source-url https://example.org/{{path}}");
        let report = folder.run(&args).exits(0).stdout;
        report.split_once("example.org/").unwrap().1.split_once(')').unwrap().0.to_owned()
    };
    let built_in = |build: &str, marker: &str| {
        let folder = Folder::new();
        folder.write("app/src/a.c", SOURCE);
        folder.write("app/src/CMakeLists.txt", "");
        folder.write(&format!("app/{marker}"), "");
        folder.sh(&format!("top=$PWD; mkdir -p {build}; cd {build}; gcc -g -shared $top/app/src/a.c -o $top/a.so"));
        folder
    };
    for build in ["app/build", "build", "out/release"] {
        for marker in [".git/HEAD", "CMakeLists.txt"] {
            assert_eq!(link(&built_in(build, marker), "a.so"), "src/a.c", "{build}, {marker}");
        }
    }
    // As if the build came from another machine.
    let folder = built_in("build", ".git/HEAD");
    folder.sh("mv app clone");
    assert_eq!(link(&folder, "a.so --source-dir clone/src"), "src/a.c");
}

#[test]
fn a_listing_ends_before_the_next_function_but_not_before_a_nested_one() {
    let folder = Folder::new();
    folder.write("strays.c", super::STRAYS);
    folder.write("lambda.cc", "int outer(int a) {\n  [&] { a++; }();\n  return a + 7;\n}\n");
    folder.write("nested.c", "int outer(int a) {\n  int inner(int b) { return a + b; }\n  return inner(7);\n}\n");
    folder.sh("gcc -g -c strays.c lambda.cc nested.c");
    let listing = |question: &str| folder.run(&format!("explain {question}")).exits(0).stdout;
    assert!(listing("lambda.o outer").contains("return a + 7;"));
    assert!(listing("nested.o outer").contains("return inner(7);"));
    for file in ["lambda.o", "nested.o"] {
        let page = folder.run(&format!("{file} --format html")).exits(0).stdout;
        let functions = super::data::data(&page)["files"][0][1].clone();
        let outer = functions.as_array().unwrap().iter().find(|function| function[0] == "outer").unwrap();
        assert_eq!(outer[3][3], 4, "the number of its own rows, in {file}");
    }
    folder.run("snapshot strays.o -o strays.dbgstats").exits(0);
    let early = listing("strays.dbgstats early");
    assert!(early.contains("1 line of other functions") && !early.contains("sink = other"), "{early}");
}
