"""The one error of this package. Its message never holds key material."""


class CertificateError(Exception):
    pass
