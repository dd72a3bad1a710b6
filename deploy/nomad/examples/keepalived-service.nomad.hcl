# One web server that follows an address which keepalived moves. Each candidate's agent needs:
#   client {
#     host_network "ingress" { cidr = "192.0.2.100/32" }
#   }
# And its netdrift:
#   [nomad]
#   reload_command = ["systemctl", "reload", "nomad"]
#   restart_command = ["systemctl", "restart", "nomad"]
#   stop_stranded = true
#
#   [[floating]]
#   name = "ingress"
#   address = "192.0.2.100"

variable "network" {
  description = "The host network that holds the address"
  type        = string
  default     = "ingress"
}

job "keepalived-service" {
  type        = "service"
  datacenters = ["*"]

  group "web" {
    network {
      port "http" {
        static       = 8081
        host_network = var.network
      }
    }

    service {
      name     = "keepalived-service"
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
