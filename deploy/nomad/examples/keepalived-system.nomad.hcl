# A web server on every node that holds an address of the host network, and on no other.
# The agents and netdrift need what keepalived-service.nomad.hcl says.

variable "network" {
  description = "The host network that holds the address"
  type        = string
  default     = "ingress"
}

job "keepalived-system" {
  type        = "system"
  datacenters = ["*"]

  group "web" {
    network {
      port "http" {
        static       = 8082
        host_network = var.network
      }
    }

    service {
      name     = "keepalived-system"
      provider = "nomad"
      port     = "http"
    }

    task "web" {
      driver = "raw_exec"

      config {
        command = "busybox"
        args    = ["httpd", "-f", "-p", "${NOMAD_ADDR_http}", "-h", "${NOMAD_TASK_DIR}"]
      }

      template {
        data        = "{{ env \"node.unique.id\" }}"
        destination = "local/index.html"
      }
    }
  }
}
