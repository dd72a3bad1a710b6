//! Checks the rules that span several keys or entries, which parsing a single value cannot check.

use std::collections::HashSet;
use std::ops::Range;

use toml::Spanned;

use super::diagnostic::Mistake;
use super::hints::did_you_mean;
use super::sections::{ActionSection, File, value};
use super::values::{Label, Parsed};
use crate::model::limits::Limit;
use crate::model::reads::debounce::Timing;

impl File {
    pub fn check(&self) -> Result<(), Mistake> {
        check_length("ignore.interfaces", &self.ignore.interfaces)?;
        check_length("ignore.addresses", &self.ignore.addresses)?;
        check_length("ignore.tables", &self.ignore.tables)?;
        check_length("ignore.routes", &self.ignore.routes)?;
        check_length("ignore.chains", &self.ignore.chains)?;
        check_length("ignore.services", &self.ignore.services)?;
        check_length("ignore.sysctls", &self.ignore.sysctls)?;
        check_length("ignore.sections", &self.ignore.sections)?;
        check_length("ignore.renumbering", &self.ignore.renumbering)?;
        check_length("watch.paths", &self.watch.paths)?;
        check_length("watch.sysctls", &self.watch.sysctls)?;
        check_length("watch.interfaces", &self.watch.interfaces)?;
        check_length("watch.addresses", &self.watch.addresses)?;
        check_length("watch.tables", &self.watch.tables)?;
        check_length("watch.routes", &self.watch.routes)?;
        check_length("require.cni_plugins", &self.require.cni_plugins)?;
        check_length("require.cni_paths", self.require.cni_paths.as_deref().unwrap_or_default())?;
        check_length("[[network]]", &self.network)?;
        check_length("[[floating]]", &self.floating)?;
        check_length("[[action]]", &self.action)?;
        check_length("[[accept]]", &self.accept)?;
        for rule in &self.accept {
            check_length("accept.subjects", rule.get_ref().subjects())?;
            rule.get_ref().check(rule.span())?;
        }
        let floating = self.floating.iter().map(Spanned::get_ref);
        check_unique(
            "network name",
            self.network.iter().map(|network| span_and_name(&network.get_ref().name)),
        )?;
        check_unique(
            "floating name",
            floating.clone().map(|floating| span_and_name(&floating.name)),
        )?;
        check_unique(
            "floating address",
            floating
                .map(|floating| (floating.address.span(), value(&floating.address).to_string())),
        )?;
        check_unique(
            "action name",
            self.action
                .iter()
                .filter_map(|action| action.get_ref().name.as_ref().map(span_and_name)),
        )?;
        check_unique("CNI plugin", self.require.cni_plugins.iter().map(span_and_name))?;
        let Timing { quiet, max } = self.timing();
        if let Some(typed) = self.debounce.max.as_ref().filter(|_| max < quiet) {
            return mistake(
                typed.span(),
                format!("debounce.max ({max:?}) is shorter than debounce.quiet ({quiet:?})"),
            );
        }
        if let Some(empty) = self
            .network
            .iter()
            .map(Spanned::get_ref)
            .find(|network| network.interface.is_none() && network.cidr.is_none())
        {
            return mistake(
                empty.name.span(),
                "this network needs an `interface`, a `cidr` or both".into(),
            );
        }
        self.action.iter().try_for_each(|action| self.check_action(action.get_ref()))
    }

    fn check_action(&self, action: &ActionSection) -> Result<(), Mistake> {
        check_length("action.devices", &action.devices)?;
        if let Some(timeout) = action.timeout.as_ref().filter(|timeout| value(timeout).is_zero()) {
            return mistake(timeout.span(), "an action's timeout must be longer than zero".into());
        }
        let declared: Vec<String> =
            self.network.iter().map(|network| value(&network.get_ref().name).0).collect();
        action.networks.iter().map(span_and_name).find(|(_, name)| !declared.contains(name)).map_or(
            Ok(()),
            |(span, name)| {
                let hint = did_you_mean(&name, declared.iter().map(String::as_str))
                    .map(|hint| format!("; {hint}"));
                mistake(
                    span,
                    format!("no [[network]] is named `{name}`{}", hint.unwrap_or_default()),
                )
            },
        )
    }
}

fn mistake(span: Range<usize>, message: String) -> Result<(), Mistake> {
    Err(Mistake { span, message })
}

/// Limits the length of a list, since each entry can become a series, or a pattern that every event
/// is matched against.
fn check_length<T>(key: &str, list: &[Spanned<T>]) -> Result<(), Mistake> {
    let max = Limit::Series.maximum();
    list.get(max).map_or(Ok(()), |first_excess| {
        mistake(first_excess.span(), format!("more than the limit of {max} entries in {key}"))
    })
}

fn check_unique(
    what: &str,
    items: impl Iterator<Item = (Range<usize>, String)>,
) -> Result<(), Mistake> {
    let mut seen: HashSet<String> = HashSet::new();
    for (span, item) in items {
        if !seen.insert(item.clone()) {
            return mistake(span, format!("duplicate {what} `{item}`; each must be different"));
        }
    }
    Ok(())
}

fn span_and_name(name: &Spanned<Parsed<Label>>) -> (Range<usize>, String) {
    (name.span(), value(name).0)
}
