import { render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Client, hasStatus, messageOf } from './api/client';
import type { Identity } from './api/types';
import { Shell } from './shell';
import { Field } from './ui/dialog';
import { keepFocusAcrossRenders } from './ui/focus';
import { Problem } from './ui/parts';
import { followTheme } from './ui/theme';
import './styles/base.css';
import './styles/layout.css';
import './styles/parts.css';
import './styles/dialogs.css';
import './styles/pages.css';

// The tab's own storage: the key outlasts a reload, and no other tab or request gets it.
const STORED_KEY = 'airlock.key';
const NOT_A_KEY = 'That is not a valid API key.';

function SignIn({ problem, onKey }: { problem: string | undefined; onKey: (key: string) => void }) {
  const [key, setKey] = useState('');
  useEffect(() => {
    document.title = 'Sign in · Airlock';
    document.querySelector('input')?.focus();
  }, []);
  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          onKey(key.trim());
        }}
      >
        <img src="icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Airlock</h1>
        <Field
          label="API key"
          hint="On the server, “airlock env” prints the first key. It is kept in this tab only."
        >
          {/* With no name, no form could put it in a URL. */}
          <input
            type="password"
            required
            autocomplete="off"
            onInput={(event) => setKey(event.currentTarget.value)}
          />
        </Field>
        <Problem error={problem} />
        <button class="primary">Sign in</button>
      </form>
    </main>
  );
}

function App() {
  const [account, setAccount] = useState<{ client: Client; identity: Identity }>();
  const [isResuming, setResuming] = useState(sessionStorage.getItem(STORED_KEY) !== null);
  const [problem, setProblem] = useState<string>();

  function signOut(why?: string) {
    sessionStorage.removeItem(STORED_KEY);
    setAccount(undefined);
    setProblem(why);
  }

  async function signIn(key: string) {
    try {
      if (!/^[!-~]+$/.test(key)) throw new Error(NOT_A_KEY);
      const identity = await new Client(key).get<Identity>('/v1/whoami');
      const client = new Client(key, () => {
        if (sessionStorage.getItem(STORED_KEY) === key) signOut('Your key has been revoked, or has expired.');
      });
      sessionStorage.setItem(STORED_KEY, key);
      setAccount({ client, identity });
    } catch (error) {
      if (hasStatus(error, 401)) signOut(NOT_A_KEY);
      else setProblem(messageOf(error));
    }
    setResuming(false);
  }

  useEffect(() => {
    const key = sessionStorage.getItem(STORED_KEY);
    if (key !== null) void signIn(key);
  }, []);

  if (account) return <Shell {...account} onSignOut={() => signOut()} />;
  return isResuming ? null : <SignIn problem={problem} onKey={(key) => void signIn(key)} />;
}

followTheme();
keepFocusAcrossRenders();
render(<App />, document.body.appendChild(document.createElement('div')));
