//! Checks that the ACL token may stop allocations, before a stop is needed.
//!
//! Nomad tests that permission only on an allocation that exists, so a harmless trial request is
//! not possible. The token's policies are read instead.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::connection::{AgentConnection, Call};

pub(super) const NODE_WRITE: &str = "`node { policy = \"write\" }`";
pub(super) const STOP_ALLOCATIONS: &str = "`alloc-lifecycle` in `namespace \"*\"`";
const OWN_POLICIES: &str = "the right to read its own policies";

#[derive(Deserialize)]
struct Token {
    #[serde(rename = "Type")]
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedPolicy {
    name: String,
}

#[derive(Deserialize)]
struct Policy {
    #[serde(rename = "RulesJSON")]
    rules: Rules,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Rules {
    namespaces: Option<Vec<NamespaceRule>>,
    node: Option<NodeRule>,
}

/// A policy's rule for a namespace. Nomad expands a short form such as `policy = "write"` into
/// `capabilities`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NamespaceRule {
    name: String,
    capabilities: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeRule {
    policy: String,
}

pub(super) async fn check_right_to_stop(connection: &mut AgentConnection) -> Result<()> {
    let call = |path| Call { path, needs: OWN_POLICIES };
    // A failure here is ignored. The call fails for a workload identity and for an anonymous
    // request, and both can still have policies.
    let answer = connection.get::<Token>(call("/v1/acl/token/self")).await;
    if answer.is_ok_and(|(token, _)| token.kind == "management") {
        return Ok(());
    }
    let (listed, _) = connection.get::<Option<Vec<ListedPolicy>>>(call("/v1/acl/policies")).await?;
    let (mut stops, mut evaluates) = (false, false);
    for ListedPolicy { name } in listed.into_iter().flatten() {
        let call = Call { path: &format!("/v1/acl/policy/{name}"), needs: OWN_POLICIES };
        let (Policy { rules }, _) = connection.get(call).await?;
        let everywhere = rules.namespaces.into_iter().flatten().filter(|rule| rule.name == "*");
        stops |= everywhere
            .flat_map(|rule| rule.capabilities)
            .flatten()
            .any(|capability| capability == "alloc-lifecycle");
        evaluates |= rules.node.is_some_and(|rule| rule.policy == "write");
    }
    for (has, rule, file) in [
        (stops, STOP_ALLOCATIONS, "policy-stop-stranded.hcl"),
        (evaluates, NODE_WRITE, "policy.hcl"),
    ] {
        ensure!(has, "nomad.stop_stranded needs a token with {rule}, as in {file}");
    }
    Ok(())
}
