"""A real MIT KDC on loopback, with principals for Nimbus and for an operator."""

import subprocess

from harness import wait_until

REALM = "TOPOFS.TEST"


class Kdc:
    """It ends with the cluster, whose processes all get its configuration."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.folder = folder = cluster.make_folder("kdc", 0o700)
        port, = cluster.ports(1)
        self.conf = folder / "krb5.conf"
        self.conf.write_text(f"""
            [libdefaults]
            default_realm = {REALM}
            dns_lookup_kdc = false
            dns_canonicalize_hostname = false
            qualify_shortname = ""
            clockskew = 2
            [realms]
            {REALM} = {{
                kdc = 127.0.0.1:{port}
                kdc_listen = 127.0.0.1:{port}
                kdc_tcp_listen = 127.0.0.1:{port}
                database_name = {folder}/principals
                key_stash_file = {folder}/stash
            }}
            """.replace("\n            ", "\n"))
        cluster.environment.update(KRB5_CONFIG=str(self.conf), KRB5_KDC_PROFILE=str(self.conf),
                                   KRB5CCNAME=f"FILE:{folder}/tickets")
        cluster.run("kdb5_util create -s -P master")
        self.nimbus_keytab = self._add_principal("nimbus/localhost", "nimbus")
        self._operator_keytab = self._add_principal("operator", "operator")
        self.process = cluster.spawn("exec krb5kdc -n", stdout=subprocess.DEVNULL,
                                     stderr=subprocess.DEVNULL)
        wait_until(lambda: self.kinit(check=False).returncode == 0)

    def _add_principal(self, principal, name):
        keytab = self.folder / f"{name}.keytab"
        self.cluster.run(f"kadmin.local addprinc -randkey {principal} && "
                         f"kadmin.local ktadd -k {keytab} {principal}")
        return keytab

    def kinit(self, lifetime="1h", check=True):
        return self.cluster.run(f"kinit -l {lifetime} -kt {self._operator_keytab} operator",
                                check=check)
