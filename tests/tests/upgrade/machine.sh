# Replaces what a node would inherit from the machine that runs the tests. /etc is an overlay.

hostname node-1
rm -f /etc/machine-id /etc/resolv.conf /etc/passwd
echo 0123456789abcdef0123456789abcdef > /etc/machine-id
printf 'nameserver 10.53.0.2\nsearch example.com\n' > /etc/resolv.conf
printf 'root:x:0:0::/root:/bin/sh\ndeploy:x:1001:1001::/:/bin/sh\n' > /etc/passwd

cd /proc/sys/net
for key in ipv4/ip_forward ipv4/ip_nonlocal_bind ipv6/ip_nonlocal_bind; do
    echo 0 > $key
done
for link in $(ls ipv4/conf); do
    for key in forwarding rp_filter arp_ignore arp_announce proxy_arp route_localnet \
        src_valid_mark promote_secondaries; do
        echo 0 > ipv4/conf/$link/$key
    done
    for key in forwarding accept_ra accept_dad disable_ipv6; do
        echo 0 > ipv6/conf/$link/$key
    done
done

# The scenarios' action, which keeps its input.
cat > /run/record <<'END'
#!/bin/sh
printf '%s\n' "$(cat)" >> /run/action-inputs
END
chmod +x /run/record
