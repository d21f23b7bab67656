import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class GreetingTest {
    @Test
    public void greet() {
        assertEquals("Hello, Ada", Greeting.greet("ada"));
    }
}
