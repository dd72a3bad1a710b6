mv /run/cni/tuning /run/cni/portmap
ip -batch - <<END
link del docker0
link set wan1 mtu 1500
link set app0 mtu 1500
addr del 2001:db8:1::20/64 dev wan0
addr del 192.0.2.20/24 dev wan0
addr add 203.0.113.10/24 dev wan1
route replace default via 192.0.2.1
route del default table 100
route del 10.3.0.0/16
route add 10.2.0.0/16 via 192.0.2.1
rule del pref 100
END
