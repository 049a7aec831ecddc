//! Tells which of the values handed to a task are secrets.

/// Shorter values are too common in honest text to be told from it.
const SHORTEST: usize = 6;

/// Whether a variable's name marks it as a token, key or password.
pub fn is_secret_name(name: &str) -> bool {
    const ANYWHERE: [&str; 5] = ["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];
    const WORD_ENDINGS: [&str; 4] = ["TOKEN", "APIKEY", "ACCESSKEY", "PRIVATEKEY"];
    const WORDS: [&str; 5] = ["KEY", "PASS", "PWD", "PAT", "AUTH"];
    const POINTERS: [&str; 7] = ["FILE", "PATH", "DIR", "SOCK", "URL", "NAME", "ID"];
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if name == "PWD" || words.contains(&"PUBLIC") || words.last().is_some_and(|last| POINTERS.contains(last)) {
        return false;
    }
    ANYWHERE.iter().any(|mark| name.contains(mark))
        || words.iter().any(|word| WORD_ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || words.last().is_some_and(|last| WORDS.contains(last))
        || words.contains(&"KEY")
}

/// A value that must reach neither logs nor commits.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub name: String,
    pub value: String,
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secret({})", self.name)
    }
}

/// The secret in one variable: all of it if its name says so, or the password in a URL.
pub fn in_variable(name: &str, value: &str) -> Option<Secret> {
    let in_url = || value.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0.split_once(':').map(|(_, it)| it);
    let value = if is_secret_name(name) { value.trim() } else { in_url()? };
    (value.len() >= SHORTEST).then(|| Secret { name: name.to_owned(), value: value.to_owned() })
}

/// The secrets in a file of settings, one to a line as in `.env`, INI, TOML, YAML or JSON, and the
/// lines of any private key.
pub fn in_file(path: &str, text: &str) -> Vec<Secret> {
    let text = crate::text::without_bom(text);
    let mut secrets = Vec::new();
    let mut in_private_key = false;
    for line in text.lines().map(str::trim) {
        if line.contains("-----END") {
            in_private_key = false;
        } else if line.contains("-----BEGIN") {
            in_private_key = line.contains("PRIVATE KEY");
            continue;
        }
        if in_private_key {
            secrets.extend((line.len() >= 16).then(|| Secret { name: path.to_owned(), value: line.to_owned() }));
        } else if !line.starts_with('#') {
            secrets.extend(assignment(line).and_then(|(name, value)| in_variable(name, value)));
        }
    }
    if let Ok(json) = serde_json::from_str(text) {
        in_json("", &json, &mut secrets);
    }
    secrets
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    // `.npmrc` has colons in its names, and YAML has equals signs in its values.
    let (name, value) = match (line.find('='), line.find(": ")) {
        (Some(equals), colon) if colon.is_none_or(|colon| equals < colon) => line.split_once('=')?,
        _ => line.split_once(':')?,
    };
    let name = name.trim_start_matches("export ").trim().trim_matches(['"', '\'']);
    let value = value.trim();
    let value = match value.chars().next()? {
        quote @ ('"' | '\'') => value[1..].split(quote).next()?,
        _ => value.split(" #").next()?,
    };
    Some((name, value))
}

fn in_json(name: &str, json: &serde_json::Value, secrets: &mut Vec<Secret>) {
    match json {
        serde_json::Value::String(value) => secrets.extend(in_variable(name, value)),
        serde_json::Value::Array(items) => items.iter().for_each(|item| in_json(name, item, secrets)),
        serde_json::Value::Object(map) => map.iter().for_each(|(name, item)| in_json(name, item, secrets)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_mark_tokens_keys_and_passwords() {
        for name in ["API_TOKEN", "db_password", "STRIPE_KEY", "apiKey", "_authToken", "SMTP_PASS", "SECRET_KEY_BASE"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["PATH", "PWD", "KEYBOARD", "MAX_TOKENS", "SSH_AUTH_SOCK", "TOKEN_FILE", "PUBLIC_KEY", "AUTHOR"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn files_give_up_their_secrets_however_they_are_written() {
        let text = "\u{feff}export A_TOKEN='one-secret' # mine\r\nPORT=8000000\nb_key: two=secret\n\
                    URL=postgres://me:three-secret@db/x\n//host/:_authToken=four-secret\n# C_KEY=commented\nD_KEY=\n";
        let values: Vec<_> = in_file(".env", text).into_iter().map(|secret| secret.value).collect();
        assert_eq!(values, ["one-secret", "two=secret", "three-secret", "four-secret"]);
        let json = in_file("a.json", concat!('\u{feff}', r#"{"db":{"user":"somebody","password":"five-secret"}}"#));
        assert_eq!(json.last().unwrap().value, "five-secret");
    }
}
