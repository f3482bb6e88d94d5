mod endpoints;
mod groups;
mod limits;
mod list;
mod table;
mod text;
mod tls;

use serde_json::{Value, json};

use crate::config::Config;
use crate::testing::{scratch_directory, try_config};

/// Empty if the configuration loads.
fn problems(settings: Value) -> String {
    try_config(settings).err().map(|refusal| refusal.problems.join("\n")).unwrap_or_default()
}

/// A configuration whose endpoints all come from a file called `name`, or its problems.
fn with_file(name: &str, content: impl AsRef<[u8]>, mut settings: Value) -> Result<Config, String> {
    let directory = scratch_directory();
    std::fs::write(directory.path().join(name), content).unwrap();
    settings["http_polling.endpoints"] = json!([]);
    settings["http_polling.endpoints_file"] = json!(directory.path().join(name));
    try_config(settings).map_err(|refusal| refusal.problems.join("\n"))
}

fn urls(config: &Config) -> Vec<&str> {
    config.polling.endpoints.iter().map(|endpoint| &*endpoint.url).collect()
}
