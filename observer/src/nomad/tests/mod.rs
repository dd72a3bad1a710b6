//! The comparison and the repair policy, each as stories of a node.

mod comparison;
mod policy;
