// How a chart in a repository is named. Pure.

import { TrueupError } from '../../base/errors.ts';
import { hostOf, isLoopback } from '../../kube/transport/proxy.ts';

export interface ChartRequest {
  /** An https or oci URL, with no final slash. */
  readonly repository: string;
  readonly name: string;
  /** A version, or a range of them. */
  readonly range: string;
  /** In a registry, a tag or a manifest's digest, which takes the place of the range. */
  readonly reference?: string | undefined;
}

const NAME = /^\w[\w.-]*$/;
const OCI_ADDRESS = /^(oci:\/\/.+)\/([^/:@]+)(?::(\w[\w.+-]*))?(?:@(sha256:[\da-f]{64}))?$/;

/** `file` is where the chart is asked for. The repository is never quoted, since it may hold a password. */
export function chartRequest(repository: string, name: string, range: string | undefined, file?: string): ChartRequest {
  const refusal = (message: string, code = 'InvalidSource'): TrueupError =>
    new TrueupError({ code, ...(file && { file }), message });
  const url = URL.canParse(repository) ? new URL(repository) : undefined;
  if (url?.username || url?.password)
    throw refusal(
      "a chart's repository has a login in its URL; store it with `helm repo add` or `helm registry login`",
      'LoginInUrl',
    );
  if (!NAME.test(name)) throw refusal("a chart's name must be letters, digits, dots, dashes and underscores");
  if (!url?.host || !/^(https?|oci):$/.test(url.protocol) || url.search || url.hash || /%2f|%5c/i.test(url.pathname))
    throw refusal(`the repository of the chart ${name} must be an https:// or oci:// URL, with no query`);
  if (url.protocol === 'http:' && !isLoopback(hostOf(url)))
    throw refusal(`the repository of the chart ${name} must use TLS, since it is not on this machine`);
  return { repository: withoutFinalSlash(url.href), name, range: range?.trim() || '*' };
}

/** Parses `oci://HOST/PATH/NAME`, which `:TAG` or `@DIGEST` may follow. */
export function parseOciAddress(address: string): ChartRequest {
  const [, repository, name, tag, digest] = OCI_ADDRESS.exec(withoutFinalSlash(address)) ?? [];
  if (repository && name) return { ...chartRequest(repository, name, undefined), reference: digest ?? tag };
  throw new TrueupError({
    code: 'InvalidSource',
    message: "a chart's address must be oci://HOST/PATH/NAME, which :TAG or @sha256:DIGEST may follow",
  });
}

export function addressOf({ repository, name }: Pick<ChartRequest, 'repository' | 'name'>): string {
  return `${repository}/${name}`;
}

export function withoutFinalSlash(url: string): string {
  return url.replace(/\/+$/, '');
}
