import java.util.List;

import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/** A jar's main. Each argument is one step, so that a test can make it go wrong in any way. */
public final class JarMain {
    private JarMain() {
    }

    public static void main(String[] steps) throws Exception {
        Config conf = new Config();
        conf.setNumAckers(0);
        conf.setMessageTimeoutSecs(1);
        conf.setStatsSampleRate(0.05);
        conf.registerSerialization(java.util.BitSet.class);
        conf.put("test.user", System.getProperty("user.name"));
        String bolt = "sink";
        for (String step : steps) {
            String[] words = step.split("=", 2);
            System.out.println("step " + step);
            switch (words[0]) {
                case "bolt" -> bolt = words[1];
                case "wait" -> conf.setMessageTimeoutSecs(Integer.parseInt(words[1]));
                case "seeds" -> conf.putAll(Utils.readStormConfig());
                // Only Nimbus knows that this is more than its workers may have.
                case "greedy" -> conf.put(Config.TOPOLOGY_COMPONENT_RESOURCES_ONHEAP_MEMORY_MB, 1e6);
                case "blob" -> conf.put(Config.TOPOLOGY_BLOBSTORE_MAP,
                                        java.util.Map.of(words[1], java.util.Map.of()));
                case "throw" -> throw new IllegalStateException("no such table", new Error(words[1]));
                case "hang" -> Utils.sleep(Long.MAX_VALUE);
                case "kill" -> NimbusClient.Builder.withConf(conf).build().getClient()
                    .killTopology(words[1]);
                case "submit" -> StormSubmitter.submitTopology(words[1], conf, Topologies.build(
                    List.of(List.of("source", 1, 1), List.of(bolt, 2, 2)), "none"));
                default -> throw new IllegalArgumentException(step);
            }
        }
    }
}
