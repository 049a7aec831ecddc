//! A real Gitea on loopback, with the public repository acme/shop.
//!
//! `owner` administers it, `maintainer` and `robot` can write to it, and `stranger` only has an account.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::http::Request;

pub const SHOP: &str = "/repos/acme/shop";
const PASSWORD: &str = "made-up-password";

pub struct Gitea {
    pub url: String,
    /// The token of `robot`.
    pub token: String,
    owner_token: String,
    server: Child,
    _folder: tempfile::TempDir,
}

fn gitea(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new("gitea");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder).stdin(Stdio::null());
    command.current_dir(folder).arg("--config").arg(folder.join("app.ini")).args(arguments.split(' '));
    command
}

/// The last word that a command prints.
fn run(folder: &Path, arguments: &str) -> String {
    let output = gitea(folder, arguments).output().expect("gitea on PATH");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).split_whitespace().last().unwrap_or_default().to_owned()
}

fn configure(folder: &Path, port: u16) {
    let user = Command::new("id").arg("-un").output().unwrap().stdout;
    let (user, path) = (String::from_utf8_lossy(&user), folder.display());
    let settings = format!(
        "RUN_USER = {user}I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\nWORK_PATH = {path}\n\
         [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
         DISABLE_SSH = true\nOFFLINE_MODE = true\n\
         [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
         [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
         [indexer]\nISSUE_INDEXER_TYPE = db\n[queue]\nTYPE = channel\n[actions]\nENABLED = false\n\
         [cron.update_checker]\nENABLED = false\n[log]\nLEVEL = warn\n"
    );
    fs::write(folder.join("app.ini"), settings).unwrap();
}

impl Gitea {
    pub fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("espalier-gitea-").tempdir().unwrap();
        let (path, reserved) = (folder.path(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = reserved.local_addr().unwrap().port();
        configure(path, port);
        run(path, "migrate");
        let [owner_token, token] = [("owner", " --admin"), ("robot", "")].map(|(name, admin)| {
            let account = format!("--username {name} --password {PASSWORD} --email {name}@example.invalid{admin}");
            run(path, &format!("admin user create {account} --must-change-password=false --access-token"))
        });
        drop(reserved);
        let log = File::create(path.join("web.log")).unwrap();
        let server = gitea(path, "web").stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut gitea = Self { url: format!("http://127.0.0.1:{port}"), token, owner_token, server, _folder: folder };
        let deadline = Instant::now() + Duration::from_mins(3);
        while gitea.try_as("owner", "GET", "/user", Value::Null).is_err() {
            let is_running = gitea.server.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(is_running, "{}", fs::read_to_string(gitea._folder.path().join("web.log")).unwrap());
            std::thread::sleep(Duration::from_millis(50));
        }
        gitea.furnish();
        gitea
    }

    fn furnish(&self) {
        for name in ["maintainer", "stranger"] {
            let email = format!("{name}@example.invalid");
            let user = json!({"username": name, "email": email, "password": PASSWORD, "must_change_password": false});
            self.call("owner", "POST", "/admin/users", user);
        }
        self.call("owner", "POST", "/orgs", json!({"username": "acme"}));
        self.call("owner", "POST", "/orgs/acme/repos", json!({"name": "shop", "default_branch": "main"}));
        for name in ["maintainer", "robot"] {
            self.shop("owner", "PUT", &format!("collaborators/{name}"), json!({"permission": "write"}));
        }
        for name in ["agent", "espalier", "done"] {
            self.shop("owner", "POST", "labels", json!({"name": name, "color": "#00aa00"}));
        }
    }

    pub fn try_as(&self, user: &str, method: &str, path: &str, body: Value) -> Result<Value, String> {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let request = Request::builder().method(method).uri(format!("{}/api/v1{path}", self.url));
        let request = request.header("authorization", format!("token {}", self.owner_token)).header("sudo", user);
        let sent = match body {
            Value::Null => agent.run(request.body(()).unwrap()),
            body => agent.run(request.header("content-type", "application/json").body(body.to_string()).unwrap()),
        };
        let mut reply = sent.map_err(|error| error.to_string())?;
        let text = reply.body_mut().read_to_string().map_err(|error| error.to_string())?;
        if !reply.status().is_success() {
            return Err(format!("{method} {path}: {} {text}", reply.status()));
        }
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    #[track_caller]
    pub fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        self.try_as(user, method, path, body).unwrap()
    }

    /// A call whose path is within the repository.
    #[track_caller]
    pub fn shop(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        self.call(user, method, &format!("{SHOP}/{path}"), body)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.shop("owner", "GET", path, Value::Null).as_array().cloned().unwrap_or_default()
    }

    /// Opens an issue that `maintainer` then labels `agent`, and gives its number.
    pub fn issue(&self, author: &str, title: &str, body: &str) -> String {
        let number = self.shop(author, "POST", "issues", json!({"title": title, "body": body}))["number"].to_string();
        self.label(&number, "agent");
        number
    }

    /// Has `maintainer` put the label on afresh.
    pub fn label(&self, number: &str, label: &str) {
        self.shop("maintainer", "DELETE", &format!("issues/{number}/labels"), Value::Null);
        self.shop("maintainer", "POST", &format!("issues/{number}/labels"), json!({"labels": [label]}));
    }

    /// A URL by which `user` can push to `repo`.
    pub fn remote(&self, user: &str, repo: &str) -> String {
        format!("{}/{repo}.git", self.url.replace("://", &format!("://{user}:{PASSWORD}@")))
    }
}

/// Gitea keeps whole seconds, so what must count as later has to wait for the next.
pub fn next_second() {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap();
    std::thread::sleep(Duration::from_secs(now.as_secs() + 1) - now);
}

impl Drop for Gitea {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}
