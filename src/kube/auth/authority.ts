import { attempt } from '../../base/errors.ts';
import { certificatesIn, type RootSource } from '../transport/tls/roots.ts';
import { invalidKubeconfig, readPem } from './kubeconfig.ts';

/**
 * The roots that a kubeconfig gives, inline or as a file. A file is read again for each connection, since it changes
 * when the authority is rotated. While it is missing or holds no certificate, the roots before stay in use.
 */
export function authorityOf(data: string | undefined, file: string | undefined): RootSource {
  const bundle = readPem(data, file);
  let roots = bundle ? certificatesIn(bundle) : undefined;
  if (roots?.length === 0)
    throw invalidKubeconfig("the kubeconfig's certificate authority holds no certificate in PEM", {
      ...(file && !data && { file }),
    });
  return () => {
    const current = certificatesIn(attempt(() => readPem(data, file)) ?? '');
    return current.length > 0 ? (roots = current) : roots;
  };
}
