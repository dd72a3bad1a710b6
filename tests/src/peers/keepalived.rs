use crate::{Node, Process, Run, eventually, tools};

/// Starts a keepalived that competes for 192.0.2.100. `option` is a further line for its VRRP
/// instance.
pub fn keepalived(node: &Node, device: &str, priority: u8, option: &str) -> Process {
    let config = format!(
        "global_defs {{
            vrrp_version 3
        }}
        vrrp_instance ingress {{
            interface {device}
            virtual_router_id 51
            priority {priority}
            advert_int 0.4
            {option}
            virtual_ipaddress {{
                192.0.2.100/32
            }}
        }}"
    );
    let keepalived = node
        .command(tools::find("keepalived"))
        .args(["--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file"])
        .arg(node.write("keepalived.conf", config))
        .start();
    eventually("keepalived", || keepalived.stderr().contains("Entering BACKUP STATE"));
    keepalived
}
