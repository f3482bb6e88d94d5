//! `http_polling.groups`: settings that the endpoints of a group share.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::{ALLOWED_LABEL, label};
use crate::config::endpoint::Endpoint;
use crate::config::reader::{self, Section};
use crate::text;

const MAX_NAMED: usize = 10;

pub struct Groups {
    common: Endpoint,
    configured: BTreeMap<String, Endpoint>,
    /// The groups that endpoints name. All the endpoints of a group share one string.
    used: HashSet<Arc<str>>,
}

impl Groups {
    pub fn read(section: &mut Section, common: &Endpoint) -> Self {
        let (path, findings) = (section.path_of("groups"), section.findings);
        let mut configured = BTreeMap::new();
        for property in reader::properties(&path, section.raw("groups"), findings) {
            let path = format!("{path}.{}", text::excerpt(property.name.as_str()));
            let mut section = Section::new(path.clone(), Some(&property.value), findings);
            let settings = common.for_group(&mut section);
            match label(property.name.as_str()).map(|name| configured.insert(name, settings)) {
                Some(None) => {}
                Some(Some(_)) => findings.refuse(&path, "the group appears twice; keep one"),
                None => findings.refuse(&path, format_args!("allowed as a name: {ALLOWED_LABEL}")),
            }
        }
        Self { common: common.clone(), configured, used: HashSet::new() }
    }

    /// The settings that an endpoint of `group` starts from.
    pub fn settings_of(&mut self, group: Option<&str>) -> Endpoint {
        let Some(group) = group.filter(|group| !group.is_empty()) else {
            return self.common.clone();
        };
        let name = self.used.get(group).cloned().unwrap_or_else(|| group.into());
        self.used.insert(name.clone());
        let mut settings = self.configured.get(group).unwrap_or(&self.common).clone();
        settings.group = Some(name);
        settings
    }

    /// A group with settings and no endpoint is probably a typo.
    pub fn warn_of_unused(&self) -> Option<String> {
        let quoted = |name: &str| format!("\"{name}\"");
        let unused = self.configured.keys().filter(|name| !self.used.contains(name.as_str()));
        let unused = Vec::from_iter(unused);
        let advice = match text::nearest(unused.first()?, self.used.iter().map(|name| &**name)) {
            Some(name) => format!("did you mean {}?", quoted(name)),
            None if self.used.is_empty() => {
                "no endpoint has a group; see http_polling.columns".to_owned()
            }
            None => "check the spelling".to_owned(),
        };
        let unused = text::first_few(unused.iter().map(|name| quoted(name)), MAX_NAMED);
        Some(text::printable(&format!("http_polling.groups: no endpoint is in {unused}; {advice}")))
    }
}
