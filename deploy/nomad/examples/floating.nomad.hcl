# Placed on the node that holds a floating address, also one in a `local` route or behind NAT.
# It needs nomad.publish_meta, and a [[floating]] of this name in netdrift's config.
# Nomad does not move a running allocation after a failover: stop it, and its replacement follows.

variable "floating" {
  type    = string
  default = "ingress"
}

job "floating" {
  constraint {
    attribute = "${meta.netdrift.floating}"
    operator  = "set_contains"
    value     = var.floating
  }

  group "proxy" {
    task "proxy" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo 'A proxy would listen on the floating address'; exec sleep infinity"]
      }
    }
  }
}
