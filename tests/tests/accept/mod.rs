//! Accepting only what was meant: by hand, and by `[[accept]]`.

mod partial;
mod rules;

use netdrift_tests::Node;
use netdrift_tests::peers::add_user;

const DEPLOY: Option<u32> = Some(4001);
const MALLORY: Option<u32> = Some(4002);

fn with_users(node: Node) -> Node {
    node.overlay("/etc");
    add_user(&node, "deploy", 4001);
    add_user(&node, "mallory", 4002);
    node
}
