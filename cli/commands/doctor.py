"""The options of `forestay doctor`."""

from forestay.cli.client.options import Context, Kubeconfig, Output


def doctor(output: Output = None, context: Context = None, kubeconfig: Kubeconfig = None) -> None:
    """Check an installation from APIService to etcd, and say how to mend it. Exit 1 if a check fails.

    It changes nothing. A check that you lack the rights for is skipped, and says so.
    """
    from forestay.cli.client.session import run
    from forestay.cli.doctor.examination import examine

    run(lambda session: examine(session, output), kubeconfig, context)
