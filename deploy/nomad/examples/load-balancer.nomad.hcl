# A web server on an address that Nomad cannot see: a load balancer's, in a `local` route, or one
# behind NAT. netdrift's config needs:
#   [nomad]
#   publish_meta = true
#   stop_stranded = true    # to follow the address when it moves
#
#   [[floating]]
#   name = "lb"
#   address = "203.0.113.80"
#   mode = "shared"         # "external" behind NAT

variable "floating" {
  description = "The name of the [[floating]] address"
  type        = string
  default     = "lb"
}

variable "behind_nat" {
  description = "Such an address cannot be bound, so the server listens on the node's own"
  type        = bool
  default     = false
}

locals {
  address = format("$${meta.netdrift.address.%s}", var.floating)
}

job "load-balancer" {
  datacenters = ["*"]

  constraint {
    attribute = local.address
    operator  = "is_set"
  }

  group "web" {
    network {
      port "http" {
        static = 8080
      }
    }

    service {
      name     = "load-balancer"
      provider = "nomad"
      port     = "http"
      address  = local.address
    }

    task "web" {
      driver = "raw_exec"

      env {
        LISTEN_IP = var.behind_nat ? "$${NOMAD_IP_http}" : local.address
      }

      # IPv6 needs the brackets, and BusyBox takes them for IPv4 too.
      config {
        command = "busybox"
        args    = ["httpd", "-f", "-p", "[${LISTEN_IP}]:${NOMAD_PORT_http}", "-h", "${NOMAD_TASK_DIR}"]
      }

      template {
        data        = "{{ env \"node.unique.id\" }}"
        destination = "local/index.html"
      }
    }
  }
}
