//! The HTML report, in a real browser.

use serde_json::{Value, json};

use crate::support::{Folder, repository};

fn builds() -> Folder {
    let folder = Folder::new();
    folder.write("<img src=x onerror=alert(1)>.c", "int odd(int x) { return x; } /* </script><b>bold</b> <!-- */\n");
    folder.write("src/other.c", "int other(int y) { return y; }\n");
    folder.sh("cp $corpora/programs/ledger.c src && cc -O0 -g src/*.c ./*.c -o old && cc -O2 -g src/*.c ./*.c -o new");
    folder
}

/// What `tests/data/drive-page.js` saw in the page.
fn browse(folder: &Folder, page: &str) -> Value {
    let driver = std::fs::read_to_string(repository().join("tests/data/drive-page.js")).unwrap();
    folder.write(
        "driven.html",
        folder.read(page).replace("</body>", &format!("<script type=\"module\">{driver}</script></body>")),
    );
    let dom = folder.sh(
        "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
           --disable-component-update --disable-sync --user-data-dir=$PWD/profile $([ $(id -u) = 0 ] && echo --no-sandbox) \
           --enable-logging=stderr --virtual-time-budget=5000 --dump-dom file://$PWD/driven.html 2> log",
    );
    let log = folder.read("log");
    assert_eq!(log.lines().filter(|line| line.contains("CONSOLE")).collect::<Vec<_>>(), [""; 0]);
    let seen = dom.split_once("<body>SEEN ").unwrap().1.split_once(" END").unwrap().0;
    let text: String = serde_json::from_str(&format!("\"{seen}\"")).unwrap();
    serde_json::from_slice(&text.chars().map(|byte| byte as u8).collect::<Vec<_>>()).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn a_reader_can_sort_filter_and_reach_the_source() {
    let folder = builds();
    folder.run("new -o build.html").exits(0);
    folder.run("diff old new -o diff.html").exits(0);
    for page in ["build.html", "diff.html"] {
        let seen = browse(&folder, page);
        assert_eq!(seen["top"], json!(["src/", "<img src=x onerror=alert(1)>.c"]));
        let mut names = ["clamp", "extent", "fill", "hash_name", "main", "mix", "note", "settle", "sort", "spread"];
        assert_eq!(seen["ascending"], json!(names));
        names.reverse();
        assert_eq!(seen["descending"], json!(names));
        assert_eq!(seen["filtered"], json!(["settle"]));
        let has_line = |key: &str, parts: [&str; 2]| {
            seen[key].as_array().unwrap().iter().any(|it| parts.iter().all(|part| it.as_str().unwrap().contains(part)))
        };
        assert!(has_line("lines", ["●", "note(charge);"]));
        assert_eq!(seen["lanes"], json!(["credit"]));
        assert!(has_line("odd", ["●", "</script><b>bold</b> <!--"]));
        assert_eq!(seen["injected"], json!([]));
    }
}

#[test]
fn a_page_needs_no_other_file_and_holds_no_markup_from_the_program() {
    let page = builds().run("diff old new --format html --by file").exits(0).stdout;
    assert!(page.contains("default-src 'none'") && page.contains("Old variables") && page.contains("note(charge);"));
    assert!(!page.contains("<img") && !page.contains("<b>") && !page.contains("://"));
}
