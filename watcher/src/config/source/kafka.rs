//! `kafka://HOST:PORT[,HOST:PORT][?librdkafka.property=value&…]`.

use std::{collections::BTreeMap, fmt, path::Path};

use super::{options, read_text};

/// librdkafka's properties, by name.
pub type Properties = BTreeMap<String, String>;

/// It prints without its options, which may be secrets.
#[derive(Clone)]
pub struct KafkaUrl {
    pub brokers: String,
    options: Vec<(String, String)>,
}

impl KafkaUrl {
    /// Parses what follows `kafka://`.
    pub(super) fn parse(rest: &str) -> Result<Self, String> {
        let (brokers, query) = rest.split_once('?').unwrap_or((rest, ""));
        let brokers = brokers.trim_end_matches('/');
        if brokers.is_empty() || brokers.contains(['@', '/', '=', '&']) {
            return Err("write kafka://HOST:PORT[,HOST:PORT][?property=value]".into());
        }
        Ok(Self {
            brokers: brokers.to_owned(),
            options: options(query)?,
        })
    }

    /// Reads the files as they are now: `properties.file` holds `name=value` lines, and `NAME.file`
    /// holds the value of NAME. Of two values for a name, the later counts.
    pub fn properties(&self) -> Result<Properties, String> {
        let mut properties = Properties::new();
        for (name, value) in &self.options {
            let listed = match name.as_str() {
                "properties.file" => read_properties(Path::new(value))?,
                _ => vec![(name.clone(), value.clone())],
            };
            for (name, value) in listed {
                let name = name.to_ascii_lowercase();
                match name.strip_suffix(".file") {
                    Some(name) => properties.insert(name.into(), read_text(Path::new(&value))?),
                    None => properties.insert(name, value),
                };
            }
        }
        Ok(properties)
    }
}

fn read_properties(path: &Path) -> Result<Vec<(String, String)>, String> {
    let text = read_text(path)?;
    let lines = text.lines().map(str::trim).zip(1..);
    let property = |(line, number): (&str, u32)| match line.split_once('=') {
        Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
        None => Err(format!("{}:{number}: write NAME=VALUE", path.display())),
    };
    let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(['#', '!']));
    lines.map(property).collect()
}

impl fmt::Debug for KafkaUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}", self.brokers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_editors_write_them() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name).display().to_string()
        };
        let password = write("password", "a b=c\r\n");
        let text = format!(
            "\u{feff}# Login\r\n\r\nsasl.username = ann \r\nSASL.password.file={password}\r\nacks=1"
        );
        let url = format!("a:1?properties.file={}&acks=all", write("client", &text));
        let url = KafkaUrl::parse(&url).unwrap();
        let values: Vec<_> = url.properties().unwrap().into_values().collect();
        assert_eq!(values, ["all", "a b=c", "ann"]);

        write("client", "\nhunter2");
        assert!(
            url.properties()
                .unwrap_err()
                .ends_with("client:2: write NAME=VALUE")
        );
    }
}
