import shutil

from tests.driver import REPOSITORY


def test_the_example_reports_each_tenants_revenue(piply):
    shutil.copytree(REPOSITORY / "manifests", piply.root / "manifests")
    piply("apply", "-f", "manifests")
    for tenant, currency, total, ledgers in [
        ("acme", "USD", "1,502.49", "payments, refunds"),
        ("globex", "EUR", "12,679.80", "payments, refunds, chargebacks"),
        ("initech", "USD", "79.50", "payments"),
        ("initech", "USD", "79.50", "payments"),  # loading again doubles nothing
    ]:
        run = piply.run(f"{tenant}_revenue")
        report = piply.read(f"output/{tenant}/revenue.md")
        assert f"| **Total** | **{total}** |" in report
        assert f"From {ledgers}." in report
        assert piply.output(run, "announce").startswith(f"{tenant} made {total} {currency}\n# Net revenue")
