"""Files in the shapes that SOPS and Git LFS commit. Nothing here can be decrypted or fetched."""

import base64
import hashlib


def ciphertext(seed="password"):
    def part(name, size):
        return base64.b64encode(hashlib.sha256(f"{seed} {name}".encode()).digest()[:size]).decode()

    return f"ENC[AES256_GCM,data:{part('data', 7)},iv:{part('iv', 32)},tag:{part('tag', 16)},type:str]"


def sops_document(**fields):
    return fields | {"sops": {"mac": ciphertext("mac"), "version": "3.13.1"}}


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"
