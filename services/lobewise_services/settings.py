"""Every setting: from `LOBEWISE_*` variables, then from the TOML file in `LOBEWISE_CONFIG`."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    IPvAnyNetwork,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from lobewise.errors import DeclinedError
from lobewise.forms.registry import SENT
from lobewise.volume.limits import MAX_DECODED_BYTES, MAX_SLICES

# PS3.5 6.2: up to 16 printable ASCII characters, without a backslash.
AETitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -\[\]-~]{1,16}$")]
# An HD: up to three components, with no other separator.
Hl7Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f|~\\&^]*(\^[^\x00-\x1f|~\\&^]*){0,2}$")]
Port = Annotated[int, Field(ge=1, le=65535)]
SiteName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
EVERY_SITE = "*"
ONE_SITE = "default"  # Of every study, while nothing names a site.


def _sendable(name: str) -> str:
    if name not in SENT:
        raise ValueError(f"a form must be one of {', '.join(SENT)}")
    return name


def _viewer_url(template: str) -> str:
    rest, names = re.subn(r"\{(study_uid|accession_number|patient_id)\}", "", template)
    if not (names and re.fullmatch(r"(?!javascript)[a-z][\w+.-]*://[^{}\s]*", rest, re.IGNORECASE)):
        raise ValueError("must be a URL with {study_uid}, {accession_number} or {patient_id} in it")
    return template


Forms = Annotated[tuple[Annotated[str, AfterValidator(_sendable)], ...], Field(min_length=1)]
USUAL_FORMS = ("seg", "sr", "pdf")  # A later form is sent only where it is asked for.


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class CallingEntity(Section):
    """A DICOM node that may store from another machine."""

    ae_title: AETitle
    address: IPvAnyNetwork
    site: str | None = None
    issuers: dict[str, str] = {}  # For a caller that serves several sites: each issuer's.


class Trust(Section):
    """TLS towards a destination: whom to trust (else the system's authorities), and who we are."""

    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None


class BaseDestination(Section):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    site: str = Field(ONE_SITE, min_length=1)
    tls: Trust | None = None
    timeout_s: PositiveFloat = 30


class DicomDestination(BaseDestination):
    kind: Literal["dicom"]
    ae_title: AETitle
    host: str
    port: Port
    forms: Forms = USUAL_FORMS


class StowDestination(BaseDestination):
    kind: Literal["stow"]
    url: HttpUrl
    authorization: SecretStr | None = None
    forms: Forms = USUAL_FORMS


class WebhookDestination(BaseDestination):
    kind: Literal["webhook"]
    url: HttpUrl
    secret: SecretStr = Field(min_length=16)


class Hl7Destination(BaseDestination):
    kind: Literal["hl7"]
    host: str
    port: Port
    sending_facility: Hl7Name = ""
    receiving_application: Hl7Name = ""
    receiving_facility: Hl7Name = ""
    pdf: bool = True


class FhirDestination(BaseDestination):
    kind: Literal["fhir"]
    url: HttpUrl
    authorization: SecretStr | None = None
    # The server's identifier system for each Issuer of Patient ID, and under "" for none.
    patient_systems: dict[str, Annotated[str, Field(pattern=r"^[a-z]+:\S+$")]] = {}


# These keep one result for a study, which each version replaces.
RecordDestination = Hl7Destination | FhirDestination
Destination = Annotated[
    DicomDestination | StowDestination | WebhookDestination | RecordDestination,
    Field(discriminator="kind"),
]


class BaseSource(Section):
    """An archive that earlier studies are fetched from."""

    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    site: str = Field(ONE_SITE, pattern=r"^[^*]")
    priors: bool = True
    tls: Trust | None = None
    timeout_s: PositiveFloat = 120


class DicomSource(BaseSource):
    kind: Literal["dicom"]
    ae_title: AETitle
    host: str
    port: Port
    retrieve: Literal["move", "get"] = "move"


class WebSource(BaseSource):
    kind: Literal["dicomweb"]
    url: HttpUrl
    authorization: SecretStr | None = None


Source = Annotated[DicomSource | WebSource, Field(discriminator="kind")]


class Oidc(Section):
    """The hospital's OpenID Connect provider, and what its claims mean here."""

    issuer: str = Field(pattern=r"^(https://\S+|http://(127\.0\.0\.1|localhost)([:/]\S*)?)$")
    client_id: str
    client_secret: SecretStr
    public_url: HttpUrl
    roles: dict[Literal["reader", "operator", "scientist"], tuple[str, ...]] = Field(min_length=1)
    roles_claim: str = "roles"
    name_claim: str = "name"
    site_claim: str | None = None
    scopes: tuple[str, ...] = ("profile",)
    always_ask: bool = True  # Or a shared workstation would sign its next user in as the last.
    ca_file: FilePath | None = None


class Settings(BaseSettings):
    """docs/operations.md says what each one does."""

    model_config = SettingsConfigDict(env_prefix="LOBEWISE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("lobewise-data")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    site_name: SiteName | None = None
    site_names: dict[str, SiteName] = {}
    viewer_url: Annotated[str, AfterValidator(_viewer_url)] | None = None

    ae_title: AETitle = "LOBEWISE"
    dicom_host: str = "127.0.0.1"
    dicom_port: Port = 11112
    callers: tuple[CallingEntity, ...] = ()
    dicom_tls_cert_file: FilePath | None = None
    dicom_tls_key_file: FilePath | None = None
    dicom_tls_client_ca_file: FilePath | None = None

    http_host: str = "127.0.0.1"
    http_port: Port = 8000
    http_tls_cert_file: FilePath | None = None
    http_tls_key_file: FilePath | None = None
    trusted_proxies: str = "127.0.0.1"
    api_token: SecretStr | None = None
    oidc: Oidc | None = None

    max_instance_mb: PositiveInt = 2048
    max_decoded_mb: PositiveInt = MAX_DECODED_BYTES >> 20
    max_series_slices: PositiveInt = MAX_SLICES
    max_associations: PositiveInt = 64
    min_free_disk_mb: int = Field(1024, ge=0)

    settle_s: PositiveFloat = 1
    quiet_s: float = Field(20, ge=1)
    lease_s: float = Field(60, ge=2)
    max_attempts: PositiveInt = 3
    analysis_timeout_s: PositiveFloat = 1800
    retention_days: PositiveFloat = 30

    device: str | None = None
    weights_dir: Path | None = None
    models_dir: Path | None = None
    prevalence: float | None = Field(None, gt=0, lt=1)

    sources: tuple[Source, ...] = ()
    destinations: tuple[Destination, ...] = ()
    delivery_backoff_s: PositiveFloat = 5
    delivery_give_up_hours: PositiveFloat = 72

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        config = os.environ.get("LOBEWISE_CONFIG") or None
        if config and not Path(config).is_file():
            raise DeclinedError(f"LOBEWISE_CONFIG names {config}, which is not a file")
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls, config)

    @model_validator(mode="after")
    def check_together(self) -> Self:
        names = [destination.name for destination in self.destinations]
        if len(set(names)) < len(names):
            raise ValueError("two destinations have the same name")
        if len({source.name for source in self.sources}) < len(self.sources):
            raise ValueError("two sources have the same name")
        if self.named_sites():
            for peer in (*self.destinations, *self.sources):
                if "site" not in peer.model_fields_set:
                    raise ValueError(f"{peer.name} needs a site, since other entries name one")
        if self.oidc and not self.oidc.site_claim and len(self.named_sites()) > 1:
            raise ValueError("oidc needs a site_claim, or everyone would see every site")
        if not self.dicom_tls_cert_file and (
            self.dicom_tls_key_file or self.dicom_tls_client_ca_file
        ):
            raise ValueError("DICOM TLS needs dicom_tls_cert_file")
        if self.http_tls_key_file and not self.http_tls_cert_file:
            raise ValueError("HTTPS needs http_tls_cert_file")
        return self

    def named_sites(self) -> set[str]:
        peers = (*self.callers, *self.destinations, *self.sources)
        sites = {each.site for each in peers if "site" in each.model_fields_set}
        sites |= {site for caller in self.callers for site in caller.issuers.values()}
        return {site for site in sites if site} - {EVERY_SITE}

    def name_of(self, site: str) -> str | None:
        """As a report's heading and its signature give it."""
        return self.site_names.get(site, self.site_name)

    def destinations_of(self, site: str) -> list[Destination]:
        return [each for each in self.destinations if each.site in (site, EVERY_SITE)]


def load_settings(**overrides: Any) -> Settings:
    """Read the settings. Overrides that are None are left to the environment."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        # Only the place and the rule: the value may be a password.
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'settings'}: {fault['msg']}"
            for fault in error.errors()
        ]
        raise DeclinedError(f"invalid setting {'; '.join(faults)}") from None
    except (SettingsError, tomllib.TOMLDecodeError) as error:
        raise DeclinedError(f"the settings cannot be read: {error}") from None
