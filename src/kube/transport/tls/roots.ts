// The certificates that a server's chain may end in.

/** Gives the roots for a new connection, each as PEM. Undefined stands for the system's. */
export type RootSource = () => readonly string[] | undefined;

/** As in Go, text around the certificates is ignored, and a broken one does not hide those after it. */
export function certificatesIn(bundle: string): string[] {
  return bundle.match(/-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----/g) ?? [];
}
