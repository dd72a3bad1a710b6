//! The `routes` section: static routes, route options, and the routes to the node's own subnets.
//!
//! Its facts are made from the network's routes, so events follow them like any other route.

use anyhow::{Result, ensure};

use super::collector::Collector;
use super::description::Description;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Object;
use crate::model::facts::scope::Scope;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::route::KeptRoutes;
use crate::model::network::section::ROUTES;
use crate::model::network::{Network, router_mtu};
use crate::model::shape::Part;

pub struct Routes;

impl Description for Routes {
    fn name(&self) -> &'static str {
        ROUTES
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::new(Self)
    }

    fn object(&self) -> Option<Object> {
        Some(Object::Route)
    }

    fn remedy(&self) -> &'static str {
        "add their prefixes to ignore.routes, or their table to ignore.tables"
    }

    /// The shape lists these routes together with the others.
    fn shape_part(&self) -> Option<Part> {
        None
    }
}

impl Collector for Routes {
    fn locations(&self, _: &Scope) -> Vec<String> {
        vec![router_mtu::LOCATION.into()]
    }

    /// Adds nothing, and only reports if the read left routes out because there were too many.
    fn complete(&mut self, network: &mut Network, _: &Coverage) -> Result<()> {
        ensure!(
            network.kept_routes < KeptRoutes::Subnets,
            "{}, so static routes and route options are left out; put the bulk of them in \
             ignore.routes or ignore.tables",
            LimitExceeded(Limit::StaticRoutes)
        );
        Ok(())
    }
}
