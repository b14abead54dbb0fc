//! Files that a compiler finds or writes without any option naming them: profiles and compiled C++ modules.

use std::fmt::Write;
use std::path::Path;

use super::identity::cannot_run;
use super::launch::Launch;
use super::response_files::gnu_words;
use crate::error::{InFile, Result};

/// GCC looks for a profile under the name of the output. Our outputs have other names, so it has to be told the user's.
#[derive(Clone, Debug, Default)]
pub struct ProfileNames {
    /// The commands that GCC's driver would run for the user's own command. Empty if that reads no profile.
    jobs: Vec<Vec<String>>,
}

impl ProfileNames {
    /// `arguments` are the user's own, with their outputs.
    pub fn ask(launch: &Launch, arguments: &[String]) -> Result<Self> {
        if !arguments.iter().any(|word| word.starts_with("-fprofile-use") || word == "-fbranch-probabilities") {
            return Ok(Self::default());
        }
        // Under `-save-temps`, the job that compiles would not name the source.
        let arguments = arguments.iter().filter(|word| !word.contains("-save-temps"));
        let mut gcc = launch.command();
        let output = gcc.arg("-###").args(arguments).output().map_err(|cause| cannot_run(&gcc, cause))?;
        Ok(Self { jobs: String::from_utf8_lossy(&output.stderr).lines().map(gnu_words).collect() })
    }

    /// The options that give a compile of `source` the names that it has in the user's command.
    pub fn options_for(&self, source: &str) -> Vec<String> {
        let Some(job) = self.jobs.iter().find(|job| job.iter().any(|word| word == source)) else { return Vec::new() };
        let mut options = Vec::new();
        for name in ["-dumpdir", "-dumpbase", "-dumpbase-ext"] {
            let value = job.windows(2).find(|pair| pair[0] == name).map_or("", |pair| &pair[1]);
            options.extend([name.to_owned(), value.to_owned()]);
        }
        options
    }
}

/// The option that makes GCC write a compiled module interface in `scratch`, and still find the user's others.
///
/// Each of the user's interfaces gets a link there. GCC writes a new file and renames it, which replaces only the link.
pub fn gcc_module_mapper(arguments: &[String], folder: &Path, scratch: &Path) -> Result<Option<String>> {
    if !arguments.iter().any(|word| matches!(&**word, "-fmodules" | "-fmodules-ts")) {
        return Ok(None);
    }
    let folder = std::path::absolute(Path::new(".").join(folder)).in_file(folder)?;
    let cache = scratch.join("gcm.cache");
    let Some(mapper) = arguments.iter().rev().find_map(|word| word.strip_prefix("-fmodule-mapper=")) else {
        let own_cache = folder.join("gcm.cache");
        for entry in walkdir::WalkDir::new(&own_cache).into_iter().flatten().filter(|entry| entry.path().is_file()) {
            let within_cache = entry.path().strip_prefix(&own_cache).unwrap_or(entry.path());
            link(entry.path(), &cache.join(within_cache))?;
        }
        // GCC splits this command at spaces, and has no way to quote one.
        return Ok(Some(format!("-fmodule-mapper=|@g++-mapper-server -r {}", cache.display())));
    };
    // A mapper that is no file is a server, which is left to answer for itself.
    let Ok(listing) = std::fs::read_to_string(folder.join(mapper)) else { return Ok(None) };
    let (mut root, mut own_listing) = (folder.clone(), String::new());
    // Each line has the name of a module and the path of its interface. `$root` sets where later paths start.
    let mappings = listing.lines().filter_map(|line| line.trim().split_once([' ', '\t']));
    for (number, (name, path)) in mappings.enumerate() {
        if name == "$root" {
            root = folder.join(path.trim());
            continue;
        }
        let own = cache.join(format!("{number}.gcm"));
        link(&root.join(path.trim()), &own)?;
        _ = writeln!(own_listing, "{name} {}", own.display());
    }
    let path = scratch.join("modules.map");
    std::fs::write(&path, own_listing).in_file(&path)?;
    Ok(Some(format!("-fmodule-mapper={}", path.display())))
}

fn link(target: &Path, link: &Path) -> Result<()> {
    std::fs::create_dir_all(link.with_file_name("")).in_file(link)?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(target, link).in_file(link)?;
    #[cfg(not(unix))]
    if target.exists() {
        std::fs::copy(target, link).in_file(link)?;
    }
    Ok(())
}
