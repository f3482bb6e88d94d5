mod endpoints;
mod limits;
mod list;
mod text;

use serde_json::Value;

use crate::testing::try_config;

/// Empty if the configuration loads.
fn problems(settings: Value) -> String {
    try_config(settings).err().map(|refusal| refusal.problems.join("\n")).unwrap_or_default()
}
