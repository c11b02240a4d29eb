from icl_noise.sweep.dashboard import main

if __name__ == "__main__":
    main()
