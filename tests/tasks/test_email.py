from tests.servers import free_port


def mail(port, subject, **keys):
    server = {"smtp_host": "127.0.0.1", "smtp_port": port}
    return {"type": "email", **server, "to": ["ops@example.com"], "subject": subject, **keys}


def account(smtp, **changes):
    return {"smtp_user": smtp.user, "smtp_password": smtp.password, "ca_file": smtp.authority, **changes}


def test_mail_is_delivered_over_each_kind_of_connection(run_tasks, smtp):
    run = run_tasks(
        {
            "plain": mail(smtp.plain, "plain", body="Line one\n.\nLine three", to=["a@x.org", "b@x.org"]),
            "starttls": mail(smtp.starttls, "Grüße {task_id}", body="Größe", **account(smtp)),
            "tls": mail(
                smtp.implicit, "tls", smtp_security="tls", **account(smtp), **{"from": "Me <me@x.org>"}
            ),
        }
    )
    assert run.output("plain") == {"to": ["a@x.org", "b@x.org"], "subject": "plain"}
    messages = {message["Subject"]: message for message in smtp.messages}
    assert messages["plain"].get_content().splitlines() == ["Line one", ".", "Line three"]
    assert messages["Grüße starttls"].get_content() == "Größe"
    assert messages["Grüße starttls"]["From"] == smtp.user
    assert messages["tls"]["From"] == "Me <me@x.org>"
    assert smtp.logins == [(smtp.user, smtp.password)] * 2


def test_a_password_never_reaches_a_server_that_is_not_proven(run_tasks, smtp):
    login = {"smtp_user": smtp.user, "smtp_password": smtp.password}
    run = run_tasks(
        {
            "no_tls": mail(smtp.plain, "x", **login),
            "switched_off": mail(smtp.plain, "x", smtp_security="none", **login),
            "starttls": mail(smtp.starttls, "x", **login),
            "implicit": mail(smtp.implicit, "x", smtp_security="tls", **login),
        }
    )
    assert "does not offer STARTTLS" in run.failure("no_tls")
    assert "in the clear" in run.failure("switched_off")
    assert "certificate verify failed" in run.failure("starttls")
    assert "certificate verify failed" in run.failure("implicit")
    assert smtp.logins == smtp.messages == []


def test_each_failure_is_one_clear_line(run_tasks, smtp):
    run = run_tasks(
        {
            "password": mail(smtp.starttls, "x", **account(smtp, smtp_password="a guess")),
            "refused": mail(free_port(), "x"),
            "nobody": mail(smtp.plain, "x", to="nobody@example.com"),
            "some": mail(smtp.plain, "some", to=["nobody@example.com", "ops@example.com"]),
            "header": mail(smtp.plain, "x", to="{who}"),
        },
        "--param=who=a@example.com\nBcc: b@example.com",
    )
    assert f"refused the password of {smtp.user}" in run.failure("password")
    assert "Connection refused" in run.failure("refused")
    assert "refused every recipient: nobody@example.com" in run.failure("nobody")
    assert "refused nobody@example.com; the other recipients got" in run.failure("some")
    assert "linefeed" in run.failure("header")
    assert [message["Subject"] for message in smtp.messages] == ["some"]
