import json
import re
import stat
import subprocess
from datetime import timedelta

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import delete, update

from lobewise_services.delivery.queue import record_attempt
from lobewise_services.settings import Settings
from lobewise_services.store import heartbeats
from lobewise_services.store.tables import Delivery, Heartbeat, Study, now
from tests.support import stores
from tests.support.environment import ROOT, program
from tests.support.gateway import Gateway, end_without_report, path, queued, reported
from tests.support.servers import Postgres

DEPLOY = ROOT / "deploy"
ALERTS = DEPLOY / "prometheus" / "alerts.yml"


def samples(gateway) -> dict[str, float]:
    families = text_string_to_metric_families(gateway.http.get("/metrics").text)
    return {
        " ".join([sample.name.removeprefix("lobewise_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def run(*command, **options) -> str:
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def busy(any_gateway):
    """One study each that is reported but undelivered, failed, and long queued."""
    store = any_gateway.store
    done, failed = reported(store), queued(store)
    end_without_report(store)
    waiting = queued(store)
    record_attempt(store, stores.rows(store, Delivery, done)[0], "refused", final=True)
    heartbeats.beat(store, "worker-1@a", "worker", "cuda", consuming=True)
    with store.write() as session:
        long_ago = update(Study).values(queued_at=now() - timedelta(hours=1))
        session.execute(long_ago.filter_by(uid=waiting))
    yield any_gateway, done, failed, waiting
    heartbeats.leave(store, "worker-1@a")


def test_the_queue_shows_what_an_operator_must_act_on(busy):
    gateway, done, failed, waiting = busy
    queue = gateway.http.get("/api/v1/queue").json()
    assert {state: n for state, n in queue["studies"].items() if n} == dict.fromkeys(
        ("queued", "reported", "failed"), 1
    )
    assert queue["oldest_wait_s"] >= 3600
    assert [sum(hour[end] for hour in queue["throughput"]) for end in ("reported", "failed")] == [
        1,
        1,
    ]
    assert {"name": "read", "median_s": 0.5, "p95_s": 0.5} in queue["stages"]
    assert [(each["device"], each["consuming"]) for each in queue["processes"]] == [("cuda", True)]
    assert [each["study_instance_uid"] for each in queue["failures"]] == [failed]
    assert [each["study_instance_uid"] for each in queue["waiting"]] == [waiting]
    assert queue["disk_free_bytes"] > 0

    (stuck,) = queue["stuck_deliveries"]
    assert gateway.http.post(f"/api/v1/deliveries/{stuck['delivery']['id']}/replay").is_success
    assert gateway.http.get(path(done)).json()["deliveries"][0]["state"] == "pending"


def test_metrics_give_the_same_and_totals_outlast_erasure(busy):
    gateway, *_ = busy
    before = samples(gateway)
    assert before["studies queued"] == before["deliveries archive failed"] == 1
    assert before["workers_consuming"] == 1
    assert before["oldest_wait_seconds"] >= 3600
    assert before["stage_seconds_sum read"] == 0.5 * before["stage_seconds_count read"]
    run(program("promtool"), "check", "metrics", input=gateway.http.get("/metrics").text)
    gateway.erase_all()
    after = samples(gateway)
    assert after["studies queued"] == after["oldest_wait_seconds"] == 0
    for total in ("results_total failed", "instances_stored_total"):
        assert after[total] == before[total] > 0


def test_alerts_and_the_dashboard_ask_only_for_metrics_that_exist(busy, tmp_path):
    gateway, *_ = busy
    gateway.http.get("/healthz")
    dashboard = json.loads((DEPLOY / "grafana" / "dashboards" / "lobewise.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    asked = set(re.findall(r"lobewise_(\w+)", " ".join(queries) + ALERTS.read_text()))
    assert asked <= {name.split()[0] for name in samples(gateway)}
    rules = [{"record": f"panel_{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "panels.yml").write_text(yaml.dump({"groups": [{"name": "g", "rules": rules}]}))
    run(program("promtool"), "check", "rules", tmp_path / "panels.yml")


def test_ready_only_with_a_consuming_worker_and_a_scheduler(gateway):
    store, probe = gateway.store, gateway.client()
    assert probe.get("/healthz").status_code == 200
    heartbeats.beat(store, "worker", "worker", consuming=False)
    assert probe.get("/readyz").json()["detail"] == "No worker is consuming."
    heartbeats.beat(store, "worker", "worker", consuming=True)
    assert "scheduler" in probe.get("/readyz").json()["detail"]
    heartbeats.beat(store, "scheduler", "scheduler")
    assert probe.get("/readyz").status_code == 200
    with store.write() as session:
        silent = update(Heartbeat).values(seen_at=now() - 2 * heartbeats.SILENCE)
        session.execute(silent.filter_by(role="worker"))
    assert probe.get("/readyz").status_code == 503
    with store.write() as session:
        session.execute(delete(Heartbeat))


def test_a_database_outage_is_a_503_that_passes(tmp_path):
    with Postgres() as server, Gateway(tmp_path, database_url=server.new_database()) as gateway:
        uid = reported(gateway.store)
        server.stop()
        assert gateway.http.get(path(uid, "report")).json()["status"] == 503
        assert gateway.http.get("/healthz").status_code == 200
        server.start()
        assert gateway.http.get(path(uid, "report")).status_code == 200


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_service(tmp_path):
    healthy_and_faulty = {
        'up{job="lobewise"}': ("1+0x40", "0+0x40"),
        "lobewise_workers_consuming": ("2+0x40", "0+0x40"),
        'lobewise_processes{role="listener"}': ("1+0x40", "0+0x40"),
        "lobewise_oldest_wait_seconds": ("30+0x40", "0+60x40"),
        'lobewise_results_total{status="failed"}': ("3+0x40", "0+1x40"),
        'lobewise_instances_refused_total{cause="mismatch"}': ("3+0x40", "0+1x40"),
        'lobewise_oldest_delivery_seconds{destination="pacs"}': ("20+0x40", "0+60x40"),
        'lobewise_deliveries{destination="pacs", state="failed"}': ("0+0x40", "1+0x40"),
        "lobewise_held_studies": ("0+0x40", "1+0x40"),
        "lobewise_models_falling_short": ("0+0x40", "1+0x40"),
        "lobewise_disk_free_bytes": ("1e11+0x40", "1e8+0x40"),
        "lobewise_disk_reserve_bytes": ("1e9+0x40", "1e9+0x40"),
        'lobewise_http_requests_total{status="500", route="/"}': ("1+0x40", "0+60x40"),
    }

    def case(column: int, firing: int) -> dict:
        query = 'count(count by (alertname) (ALERTS{alertstate="firing"})) or vector(0)'
        expected = [{"labels": "{}", "value": firing}]
        return {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": values[column]}
                for name, values in healthy_and_faulty.items()
            ],
            "promql_expr_test": [{"expr": query, "eval_time": "35m", "exp_samples": expected}],
        }

    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    cases = {"rule_files": [str(ALERTS)], "tests": [case(0, 0), case(1, len(rules))]}
    (tmp_path / "cases.yml").write_text(yaml.dump(cases))
    run(program("promtool"), "test", "rules", tmp_path / "cases.yml")
    run(program("promtool"), "check", "config", "--syntax-only", ALERTS.with_name("prometheus.yml"))


def test_the_compose_stack_is_valid_checked_and_closed_by_default(tmp_path, monkeypatch):
    secrets = tmp_path / "env"
    compose = [program("docker-compose"), "--env-file", secrets, "-f", ROOT / "docker-compose.yml"]
    secrets.touch()
    assert (
        "make-env.sh" in subprocess.run([*compose, "config"], capture_output=True, text=True).stderr
    )
    secrets.unlink()
    run(DEPLOY / "make-env.sh", secrets)
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o600

    services = yaml.safe_load(run(*compose, "-f", DEPLOY / "compose.gpu.yml", "config"))["services"]
    assert services["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert re.search(r"^USER [1-9]", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    for name, service in services.items():
        assert "healthcheck" in service or service["restart"] == "no", name
        assert "build" in service or service["user"] not in ("root", "0"), name
        assert all("127.0.0.1" in str(port) for port in service.get("ports", ())), name

    # A misspelt variable would be ignored without a word.
    given = services["gateway"]["environment"] | services["worker"]["environment"]
    names = {name.removeprefix("LOBEWISE_").lower() for name in given}
    assert names - {"config"} <= set(Settings.model_fields)
    monkeypatch.setenv("LOBEWISE_CONFIG", str(DEPLOY / "config" / "lobewise.toml"))
    assert "retention_days" in Settings().model_fields_set
