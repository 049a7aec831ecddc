//! A CLI's folder for one conversation. The user's own holds hooks and instructions that later run
//! outside the sandbox, and the sandbox cannot open only part of a folder, so the CLI never gets it.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use espalier_core::version::digest_bytes;

use crate::login::LoginCopy;
use crate::surroundings::variable;
use crate::{Env, Footprint};

/// Where one CLI keeps its things.
pub struct Layout {
    /// The variable that moves its folder, and that folder's usual name in the user's home.
    pub variable: &'static str,
    pub usual: &'static str,
    /// The variable stands in for the user's home, so the folder keeps its usual name inside.
    pub is_nested: bool,
    /// What the user configures in there, besides Markdown and TOML files.
    pub settings: &'static [&'static str],
    /// The file that holds the login, and any that the CLI locks while it saves one.
    pub login: &'static str,
    pub lock: Option<&'static str>,
    /// The keys of that file which change when the login is renewed, and a JSON pointer to its refresh token.
    pub renewed: &'static [&'static str],
    pub refresh_token: &'static str,
}

impl Layout {
    pub fn folder(&self, env: &Env) -> Option<PathBuf> {
        let moved = variable(env, self.variable).map(|root| self.folder_in(root));
        std::path::absolute(moved.or_else(|| Some(variable(env, "HOME")?.join(self.usual)))?).ok()
    }

    /// The CLI's folder when its variable is `root`.
    pub fn folder_in(&self, root: PathBuf) -> PathBuf {
        if self.is_nested { root.join(self.usual) } else { root }
    }

    /// What the CLI needs, if `env` is what it takes from the operator's environment.
    pub fn footprint(&self, operator: &Env, env: Env) -> Footprint {
        let folder = self.folder(operator);
        let (login, keys) = folder.as_ref().map(|it| (it.join(self.login), it.join(".env"))).unzip();
        Footprint { env, login, keys: keys.into_iter().collect(), state: folder.into_iter().collect() }
    }
}

pub struct Home {
    pub name: String,
    pub path: PathBuf,
    /// No agent has had it yet, so it holds no link that could lead a write astray.
    pub is_new: bool,
    pub login: LoginCopy,
}

impl Home {
    /// Opens the folder called `name` in `homes`, or makes a new one with links to the settings in `users`.
    pub fn open(
        layout: &'static Layout,
        users: &Path,
        homes: &Path,
        logins: &Path,
        name: Option<&str>,
    ) -> io::Result<Self> {
        let homes = private_folder(homes)?;
        let logins = logins.join(&digest_bytes(users.as_os_str().as_encoded_bytes())[..16]);
        let login = LoginCopy::open(layout, users, private_folder(&logins)?)?;
        if let Some(name) = name.filter(|name| name.chars().all(char::is_alphanumeric) && !name.is_empty())
            && File::open(homes.join(name)).and_then(|folder| folder.set_modified(SystemTime::now())).is_ok()
        {
            return Ok(Self { name: name.to_owned(), path: homes.join(name), is_new: false, login });
        }

        let path = tempfile::Builder::new().prefix("").rand_bytes(10).tempdir_in(&homes)?.keep();
        let folder = private_folder(&layout.folder_in(path.clone()))?;
        link_settings(layout, users, &folder)?;
        for shared in [layout.login].into_iter().chain(layout.lock) {
            symlink(login.folder.join(shared), folder.join(shared))?;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, path, is_new: true, login })
    }
}

fn link_settings(layout: &Layout, users: &Path, home: &Path) -> io::Result<()> {
    for entry in entries(users) {
        let (name, original) = (entry.file_name(), entry.path());
        let is_text = original.extension().is_some_and(|it| it == "md" || it == "toml");
        if !is_text && !layout.settings.iter().any(|setting| name == *setting) {
            continue;
        }
        if !original.is_dir() {
            symlink(original, home.join(name))?;
            continue;
        }
        // The CLI installs hidden things of its own among the user's, such as `skills/.system`.
        fs::create_dir(home.join(&name))?;
        for inner in entries(&original).filter(|inner| !inner.file_name().as_encoded_bytes().starts_with(b".")) {
            symlink(inner.path(), home.join(&name).join(inner.file_name()))?;
        }
    }
    Ok(())
}

pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

fn private_folder(path: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    path.canonicalize()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codex::LAYOUT;

    #[test]
    fn a_conversation_keeps_its_folder() {
        let root = tempfile::tempdir().unwrap();
        let [user, homes, logins] = ["user", "homes", "logins"].map(|name| root.path().join(name));
        let open = |name| Home::open(&LAYOUT, &user, &homes, &logins, name).unwrap();
        let (first, second) = (open(None), open(None));
        assert_eq!(open(Some(&first.name)).path, first.path);
        assert_ne!(first.path, second.path);
        assert!(open(Some("..")).is_new);
    }
}
