# The first process of a machine, in busybox's shell. The machine ends with it.
# Its arguments are the node's name, its labels, the name of the busybox image, and the node's address.
set -eu
/opt/bin/busybox --install -s /opt/busybox

mount -t proc proc /proc
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 -o ro cgroup2 /sys/fs/cgroup
mount --bind /etc/system /sys/devices/system
# Of the kernel's settings, only the network's are the machine's own.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for file in $(find /etc/proc -type f); do
	[ ! -e "${file#/etc}" ] || mount --bind "$file" "${file#/etc}"
done
mount --make-rshared /
ln -s null /dev/kmsg

hostname "$1"
ip link set lo up
ip address add "$4/32" dev lo

# With this flag, runc accepts that it cannot create a cgroup.
printf '#!/opt/busybox/sh\nexec runc --rootless=true "$@"\n' >/opt/bin/runc-without-cgroups
chmod +x /opt/bin/runc-without-cgroups
containerd --log-level=warn &
containerd=$!

mkdir -p /tmp/image/layer/bin /tmp/image/layer/tmp /opt/images
cd /tmp/image
chmod 1777 layer/tmp
cp /opt/bin/busybox layer/bin
ln -s busybox layer/bin/sh
chroot layer /bin/busybox --install -s /bin
tar -C layer -cf layer.tar .
printf '{"architecture": "%s", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
"rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' "$GOARCH" "$(sha256sum layer.tar | cut -d ' ' -f 1)" >config.json
printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$3" >manifest.json
tar -cf /opt/images/busybox.tar manifest.json config.json layer.tar
cd /
rm -r /tmp/image

until [ -S /run/containerd/containerd.sock ]; do
	kill -0 $containerd
	sleep 0.1
done
for image in /opt/images/*; do
	ctr --namespace k8s.io images import "$image"
done

# The shell stays, to reap orphans.
kubelet --config=/etc/kubernetes/kubelet --kubeconfig=/etc/kubernetes/kubeconfig --node-ip="$4" --node-labels="$2" &
wait $!
